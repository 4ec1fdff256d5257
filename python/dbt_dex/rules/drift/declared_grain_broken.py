"""A declared key has duplicates and was never proven.

Fix: Fix the declaration: name the columns that really tell rows apart.

Before:
    select order_id, customer_id from {{ ref('orders') }}
Bad:
    # my.yml
    models: [{name: my_model, columns: [{name: customer_id, data_tests: [unique]}]}]
Good:
    # my.yml
    models: [{name: my_model, columns: [{name: order_id, data_tests: [unique]}]}]
"""

from collections.abc import Iterator

from dbt_dex.core.rules import Breach, Rule
from dbt_dex.rules.drift._object import ComparedObject

DECLARED_GRAIN_BROKEN = Rule(__file__, "error", of_objects=True)


def check(compared: ComparedObject) -> Iterator[Breach]:
    proven = compared.old["keys"] if compared.old else []
    for key in compared.keys:
        if key.columns not in proven and key.distinct < key.present:
            text = "It is declared unique but was never proven so, and has"
            text += f" {key.distinct:,} distinct values in {compared.today['row_count']:,} rows."
            yield Breach(text, ", ".join(key.columns))
