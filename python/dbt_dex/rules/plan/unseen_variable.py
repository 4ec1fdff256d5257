"""Review. SQL that the baseline does not hold, such as an incremental filter, reads a variable, and
a plain manifest does not tell whether its value changed.

Fix: Save the baseline with `dbt-dex snapshot`, or use `against`.

Before:
    {{ config(materialized='incremental') }}
    select order_id from {{ ref('orders') }}
    {% if is_incremental() %} where order_id > {{ var('my_first_id', 100) }} {% endif %}
Bad:
    {{ config(materialized='incremental', tags='daily') }}
    select order_id from {{ ref('orders') }}
    {% if is_incremental() %} where order_id > {{ var('my_first_id', 100) }} {% endif %}
Good:
    {{ config(materialized='incremental') }}
    select order_id from {{ ref('orders') }}
    {% if is_incremental() %} where order_id > 100 {% endif %}
"""

from dbt_dex.changes.edits import BUILT, Edits
from dbt_dex.changes.hooks import (
    UNKNOWN_VALUE,
)
from dbt_dex.changes.impact import Impact
from dbt_dex.changes.inputs import spoken
from dbt_dex.changes.settings import strategy
from dbt_dex.core.rules import Rule
from dbt_dex.project.variables import names_read
from dbt_dex.rules.plan._macros import macros_that_dbt_calls
from dbt_dex.rules.plan._risk import ChainedRisks, Risk

UNSEEN_VARIABLE = Rule(__file__, "warn")


def check_project(impact: Impact) -> ChainedRisks:
    edits = impact.edits
    for node in edits.after.of_kind("model"):
        if names := edits.hidden_variables(node):
            yield Risk("review", f"It reads {spoken(names)}, {UNKNOWN_VALUE}."), [node.id]
    for key, sql, cause, is_unseen in macros_that_dbt_calls(edits):
        if is_unseen and not cause and (_is_used(edits, key) or not edits.same_target):
            read = spoken(names_read(edits.now.with_macros(sql)))
            text = f"dbt stores models with this macro, and it reads {read}, {UNKNOWN_VALUE}."
            yield Risk("review", text), [key]


def _is_used(edits: Edits, macro: str) -> bool:
    """Whether it takes part in storing a node. One that only names a node shows in the name."""
    nodes = edits.after.of_kind(*BUILT)
    return any(macro in edits.now.machinery_macros(n.materialized, strategy(n)) for n in nodes)
