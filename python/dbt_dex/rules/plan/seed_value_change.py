"""Review. A seed holds a new kind of value, which the existing column may round or refuse.

Fix: Load it with `dbt seed --full-refresh`.

Before:
    # my_rates.csv
    currency,rate
    EUR,1
Bad:
    # my_rates.csv
    currency,rate
    EUR,1
    USD,1.1
Good:
    # my_rates.csv
    currency,rate
    EUR,1
    USD,2
"""

from dbt_dex.changes.edits import UNCHECKED
from dbt_dex.changes.impact import Change, Impact
from dbt_dex.core.rules import Rule
from dbt_dex.project.files import seed_text
from dbt_dex.project.seeds import RAGGED, misfits, seed_columns
from dbt_dex.rules.plan._risk import Risk, Risks
from dbt_dex.sql.types import named

SEED_VALUE_CHANGE = Rule(__file__, "warn")


def check(change: Change, impact: Impact) -> Risks:
    node, old = change.node, change.old
    if node.kind != "seed" or not old or old.kind != "seed" or change.stored.old is None:
        return
    was = impact.edits.earlier_columns(node)
    now = seed_columns(node, seed_text(node, impact.edits.root))
    if was is None or now is None:
        if old.raw["checksum"] != node.raw["checksum"] or change.edit == UNCHECKED:
            text = "It may have changed, and the types of its values are not known on both sides."
            yield Risk("review", text, "Save the baseline with `dbt-dex snapshot`.")
        return
    rebuilt = node.config.get("full_refresh")
    for name in (name for name in now if name in was):
        declared = (node.config.get("column_types") or {}).get(name)
        kind = named(declared, impact.after.dialect) if declared else None
        odd = misfits(was[name], now[name], kind)
        if odd and (kind or not rebuilt or impact.edits.after.children[node.id] or RAGGED in odd):
            text = f"It now holds values that its type may round or refuse: {', '.join(odd)}."
            yield Risk("review", text, "Correct the value." if rebuilt else None, name)
