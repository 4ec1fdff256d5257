"""Rows fell by more than `row_change_factor`, as after a partial load.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    select order_id from {{ ref('orders') }} where status = 'open'
Good:
    select order_id from {{ ref('orders') }} where amount > 10
"""

from collections.abc import Iterator

from dbt_dex.core.rules import Breach, Rule
from dbt_dex.core.settings import ROW_CHANGE_FACTOR
from dbt_dex.rules.drift._object import ComparedObject

ROW_COUNT_COLLAPSED = Rule(__file__, "error", of_objects=True)


def check(compared: ComparedObject) -> Iterator[Breach]:
    if compared.old and compared.new:
        was, now = compared.old["row_count"], compared.new["row_count"]
        if now * compared.run[ROW_CHANGE_FACTOR] < was:
            yield Breach(f"Rows fell from {was:,} to {now:,}.")
