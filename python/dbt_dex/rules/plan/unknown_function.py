"""Review. Edited SQL calls a function that is not known to exist, and that nothing in the baseline
calls.

Fix: Check its spelling, and that the warehouse has it.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    select order_id, uper(status) as status from {{ ref('orders') }}
Good:
    select order_id, upper(status) as status from {{ ref('orders') }}
"""

from contextlib import suppress

from sqlglot import exp

from dbt_dex.changes.impact import Change, Impact
from dbt_dex.core.rules import Rule
from dbt_dex.rules.plan._risk import Risk, Risks
from dbt_dex.sql.parse import NotUnderstood

UNKNOWN_FUNCTION = Rule(__file__, "warn")


def check(change: Change, impact: Impact) -> Risks:
    if not change.edit or change.node.kind not in ("model", "snapshot", "test"):
        return
    names: set[str] = set()
    for sql in impact.sql(impact.after, change.node):
        with suppress(NotUnderstood):  # `unknown_columns` says so
            names |= {call.name.lower() for call in impact.after.tree(sql).find_all(exp.Anonymous)}
    for name in sorted(names - impact.functions if names else ()):
        yield Risk("review", f"It calls `{name}`, which is not known to exist.")
