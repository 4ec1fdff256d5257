"""Rows rose by more than `row_change_factor`, as after a double load or a fan-out.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    select order_id from {{ ref('orders') }}
    cross join {{ ref('customers') }}
Good:
    select order_id from {{ ref('orders') }} union all select 107
"""

from collections.abc import Iterator

from dbt_dex.core.rules import Breach, Rule
from dbt_dex.core.settings import ROW_CHANGE_FACTOR
from dbt_dex.rules.drift._object import ComparedObject

ROW_COUNT_SPIKED = Rule(__file__, "warn", of_objects=True)


def check(compared: ComparedObject) -> Iterator[Breach]:
    if compared.old and compared.new:
        was, now = compared.old["row_count"], compared.new["row_count"]
        if was and now > was * compared.run[ROW_CHANGE_FACTOR]:
            yield Breach(f"Rows rose from {was:,} to {now:,}.")
