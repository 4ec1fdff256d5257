"""No row has the text that a CASE or a filter compares with, while some differ from it only in
letter case or spaces. A text that simply does not occur yet is no finding.

Fix: Spell it as the data does, or compare `lower(trim(...))` with lower case.

Bad:
    select order_id, case when status = 'Paid' then amount end as paid from {{ ref('orders') }}

Good:
    select order_id, case when status = 'paid' then amount end as paid from {{ ref('orders') }}
"""

from dbt_dex.core.rules import Rule
from dbt_dex.measure.rows.model import MeasuredModel, Unproven
from dbt_dex.measure.rows.records import plain_sql
from dbt_dex.measure.rows.texts import batches, counts_sql

DEAD_BRANCH = Rule(__file__, "warn", skews=True)


def probes(model: MeasuredModel) -> int:
    return 1 if batches(model.query) else 0


def check(model: MeasuredModel) -> None:
    for batch in batches(model.query):
        try:
            counts = iter(model.ask(counts_sql(batch, model.dialect)))
        except Unproven as gap:
            model.run.notes.append(f"The texts in {model.node.id} were not checked: {gap}.")
            continue
        for test in (test for tests in batch for test in tests):
            exact, near = next(counts), next(counts)
            if near and not exact:
                what = f"{plain_sql(test.value)} = {test.literals[0].sql()}"
                text = f"No row has {what}, but {near:,} differ from it only in case or spaces."
                model.locate(model.run.report(DEAD_BRANCH, model.node.id, text), test.literals[0])
