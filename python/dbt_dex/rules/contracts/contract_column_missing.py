"""An enforced contract promises a column that the SELECT lacks, so the build fails.

Fix: Select it, or remove it from the contract in a new version of the model.

Given:
    # my.yml
    models:
      - name: my_model
        config: {contract: {enforced: true}}
        columns: [{name: order_id, data_type: integer}, {name: status, data_type: text}]
Bad:
    select order_id from {{ ref('orders') }}
Good:
    select order_id, status from {{ ref('orders') }}
"""

from collections.abc import Iterator

from dbt_dex.core.rules import Breach, Rule
from dbt_dex.rules.contracts._node import CheckedNode

CONTRACT_COLUMN_MISSING = Rule(__file__, "error")


def check(checked: CheckedNode) -> Iterator[Breach]:
    for each in checked.having("missing"):
        yield Breach("The contract promises it, but the SELECT does not produce it.", each["name"])
