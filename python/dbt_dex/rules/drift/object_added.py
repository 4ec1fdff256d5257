"""An object is not in the baseline, so its counts were compared with nothing.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    -- my_other.sql
    select order_id from {{ ref('orders') }}
Good:
    select order_id from {{ ref('orders') }} where amount > 10
"""

from collections.abc import Iterator

from dbt_dex.core.rules import Breach, Rule
from dbt_dex.rules.drift._object import ComparedObject

OBJECT_ADDED = Rule(__file__, "info", of_objects=True)


def check(compared: ComparedObject) -> Iterator[Breach]:
    if not compared.old:
        yield Breach("It is not in the baseline.")
