"""A key that was proven now repeats or is null.

Fix: Fix the data: find the load or join that began to repeat rows or lose keys.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    select order_id from {{ ref('orders') }} union all select 101
Good:
    select order_id from {{ ref('orders') }} union all select 107
"""

from collections.abc import Iterator

from dbt_dex.core.rules import Breach, Rule
from dbt_dex.rules.drift._object import ComparedObject

KEY_LAPSED = Rule(__file__, "error", of_objects=True)


def check(compared: ComparedObject) -> Iterator[Breach]:
    old, rows = compared.old, compared.today["row_count"]
    for key in compared.keys:
        if old and key.columns in old["keys"] and key.distinct != rows:
            text = f"It was unique in all {old['row_count']:,} rows, and now has"
            text += f" {key.distinct:,} distinct values in {rows:,} rows."
            yield Breach(text, ", ".join(key.columns))
