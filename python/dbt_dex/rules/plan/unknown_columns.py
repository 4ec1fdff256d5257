"""Review. The columns cannot be resolved, or unparsed text mentions a dropped name. A
`catalog.json` resolves `*` from a source.

Fix: Review it yourself, or put a catalog.json beside the manifest.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    select * from finance.refunds
Good:
    select order_id from finance.refunds
"""

from dbt_dex.changes.impact import Change, Impact
from dbt_dex.core.phrases import mentioned
from dbt_dex.core.rules import Rule
from dbt_dex.rules.plan._risk import Risk, Risks
from dbt_dex.rules.plan.broken_reference import BROKEN_REFERENCE

UNKNOWN_COLUMNS = Rule(__file__, "warn")


def check(change: Change, _: Impact) -> Risks:
    node = change.node
    reason = next((each.reason for each in change.after if each.fields is None), None)
    earlier = next((each.reason for each in change.before if each.fields is None), None)
    if node.kind in ("model", "snapshot") and (reason or earlier):
        text = f"Its columns are unknown: {reason or f'in the baseline {earlier}'}."
        yield Risk("review", text)
    elif node.kind == "source" and change.old:
        yield Risk("review", "The source's columns changed.", "Check its readers.")
    elif node.kind == "test" and not change.is_read and change.edit:
        yield Risk("review", f"Its SQL was not checked: {reason}.", "Review it yourself.")
    resolved = change.is_read and all(cause.stored.new for cause in change.causes)
    if resolved or node.kind in ("exposure", "unit_test"):
        return
    keys = ("raw_code", "compiled_code", "entities", "dimensions", "measures")
    texts, lost = [*map(node.raw.get, keys), node.arguments], change.lost_upstream
    for name in mentioned(lost, " ".join(map(str, texts))):
        text = f"Its text mentions this name, which {lost[name].node.name} has lost."
        yield Risk("review", text, BROKEN_REFERENCE.fix, name)
