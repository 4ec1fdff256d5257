"""The node's columns are unknown, so its contract, its documented columns and the columns that
exposures read were compared with nothing. The message says why.

Fix: Run `dbt docs generate` for a catalog, or name each column in SQL.

Given:
    # my.yml
    models: [{name: my_model, columns: [{name: order_id}]}]
Bad:
    select * from finance.refunds
Good:
    select order_id from finance.refunds
"""

from collections.abc import Iterator

from dbt_dex.core.rules import Breach, Rule
from dbt_dex.project.exposures import columns_read
from dbt_dex.project.manifest import RELATIONS
from dbt_dex.rules.contracts._node import CheckedNode

COLUMNS_NOT_CHECKED = Rule(__file__, "info")


def check(checked: CheckedNode) -> Iterator[Breach]:
    exposures = (each for each in checked.readers if each.kind == "exposure")
    asked = checked.node.columns or any(columns_read(checked.lineage.project, e) for e in exposures)
    if (
        checked.node.kind in RELATIONS
        and asked
        and (reason := checked.lineage.of(checked.node.id).reason)
    ):
        yield Breach(f"Its columns are unknown: {reason}.")
