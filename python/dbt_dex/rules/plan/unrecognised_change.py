"""Review. The manifests differ in a field that is not known to be harmless, such as `grants`. The
finding names it.

Fix: Review it yourself.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    {{ config(grants={'select': ['reporter']}) }}
    select order_id from {{ ref('orders') }}
Good:
    {{ config(tags='daily') }}
    select order_id from {{ ref('orders') }}
"""

from dbt_dex.changes.differences import unlisted
from dbt_dex.changes.impact import Impact, is_cumulative
from dbt_dex.core.rules import Rule
from dbt_dex.rules.plan._risk import ChainedRisks, Risk
from dbt_dex.rules.plan.history_config_change import HISTORY_SETTINGS

UNRECOGNISED_CHANGE = Rule(__file__, "warn")


def check_project(impact: Impact) -> ChainedRisks:
    edits = impact.edits
    for key, paths in unlisted(edits):
        old, node = edits.old.get(key), edits.after.nodes.get(key)
        if old and node and is_cumulative(old) and is_cumulative(node):
            judged = {f"config.{name}" for name in HISTORY_SETTINGS}
            paths = [path for path in paths if path not in judged]
        if paths:
            text = f"It differs in a way that is not proven harmless: {', '.join(paths)}."
            yield Risk("review", text), [key]
