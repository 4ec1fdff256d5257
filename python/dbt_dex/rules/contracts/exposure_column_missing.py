"""An exposure lists a column that its models do not have.

Fix: Restore the column, or change the consumer and its list under `meta`.

Given:
    # my.yml
    exposures:
      - name: my_dashboard
        type: dashboard
        owner: {name: Finance}
        depends_on: [ref('my_model')]
        config: {meta: {dex: {columns: [my_model.amount]}}}
Bad:
    select order_id from {{ ref('orders') }}
Good:
    select order_id, amount from {{ ref('orders') }}
"""

from collections.abc import Iterator

from dbt_dex.core.rules import Breach, Rule
from dbt_dex.project.exposures import columns_read
from dbt_dex.rules.contracts._node import CheckedNode
from dbt_dex.semantics.contracts import (
    has_column,
)

EXPOSURE_COLUMN_MISSING = Rule(__file__, "error")


def check(checked: CheckedNode) -> Iterator[Breach]:
    if checked.node.kind != "exposure":
        return
    project = checked.lineage.project
    parents = [key for key in checked.node.parents if key in project.nodes]
    for parent, name in columns_read(project, checked.node):
        if parent and parent not in parents:
            message = f"It is listed under {parent}, which the exposure does not depend on."
            yield Breach(message, name, "Correct the name, or add it to `depends_on`.")
            continue
        shapes = [checked.lineage.of(key).fields for key in ([parent] if parent else parents)]
        if not any(fields is None or has_column(fields, name) for fields in shapes):
            holder = project.nodes[parent].name if parent else "what it depends on"
            yield Breach(f"The exposure reads it, but it is not in {holder}.", name)
