"""Breaking. `dbt seed` reloads the existing table, which a new header does not fit. Review when the
baseline's header is unknown.

Fix: Load it with `dbt seed --full-refresh`.

Before:
    # my_rates.csv
    currency,rate
    EUR,1
Bad:
    # my_rates.csv
    currency,rate,symbol
    EUR,1,E
Good:
    # my_rates.csv
    currency,rate
    EUR,1
    USD,2
"""

from dbt_dex.changes.impact import Change, Impact
from dbt_dex.core.rules import Rule
from dbt_dex.rules.plan._risk import Risk, Risks

SEED_HEADER_CHANGE = Rule(__file__, "error")


def check(change: Change, _: Impact) -> Risks:
    node, old, new = change.node, change.stored.old, change.stored.new
    if node.kind != "seed" or not change.old or node.config.get("full_refresh"):
        return
    if old is None or new is None:
        fix = "Save the baseline with `dbt-dex snapshot`, which keeps headers."
        yield Risk("review", "It changed, and its header is not known on both sides.", fix)
    elif [each.name for each in old] != [each.name for each in new]:
        yield Risk("breaking", "Its header changed, but `dbt seed` reloads the table that exists.")
    elif change.stored.retyped:
        yield Risk("review", "Its column types changed, but the table keeps the old ones.")
