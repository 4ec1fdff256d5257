"""The SELECT produces a column that the enforced contract lacks, so the build fails.

Fix: Add it to the contract, or leave it out.

Given:
    # my.yml
    models:
      - name: my_model
        config: {contract: {enforced: true}}
        columns: [{name: order_id, data_type: integer}]
Bad:
    select order_id, status from {{ ref('orders') }}
Good:
    select order_id from {{ ref('orders') }}
"""

from collections.abc import Iterator

from dbt_dex.core.rules import Breach, Rule
from dbt_dex.rules.contracts._node import CheckedNode

CONTRACT_COLUMN_EXTRA = Rule(__file__, "error")


def check(checked: CheckedNode) -> Iterator[Breach]:
    for each in checked.having("extra"):
        yield Breach("The SELECT produces it, but the contract does not list it.", each["name"])
