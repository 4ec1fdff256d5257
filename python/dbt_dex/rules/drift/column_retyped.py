"""A type changed, which can round values or break joins.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    select cast(order_id as text) as order_id from {{ ref('orders') }}
Good:
    select order_id from {{ ref('orders') }} where amount > 10
"""

from collections.abc import Iterator

from dbt_dex.core.rules import Breach, Rule
from dbt_dex.rules.drift._object import ComparedObject

COLUMN_RETYPED = Rule(__file__, "warn", of_objects=True)


def check(compared: ComparedObject) -> Iterator[Breach]:
    for name, was, now in compared.types:
        if was and now and was != now:
            yield Breach(f"It was {was}, now {now}.", name)
