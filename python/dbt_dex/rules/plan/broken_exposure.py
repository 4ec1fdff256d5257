"""Breaking. A column that an exposure lists is gone, whatever the contract says.

Fix: Keep the column until its owner has moved off it.

Before:
    select order_id, amount from {{ ref('orders') }}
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
    select order_id, amount, status from {{ ref('orders') }}
"""

from dbt_dex.changes.impact import Change, Impact, by_name
from dbt_dex.core.rules import Rule
from dbt_dex.project.exposures import columns_read
from dbt_dex.rules.plan._risk import Risk, Risks

BROKEN_EXPOSURE = Rule(__file__, "error")


def check(change: Change, impact: Impact) -> Risks:
    node, project = change.node, impact.edits.after
    for parent, name in columns_read(project, node) if node.kind == "exposure" else []:
        keys = [parent] if parent else node.parents
        holders = [project.nodes[key] for key in keys if key in project.nodes]
        shapes = [impact.stored(holder) for holder in holders]
        if None not in shapes and not any(name.lower() in by_name(shape) for shape in shapes):
            where = ", ".join(holder.name for holder in holders) or parent
            text = f"The exposure reads this column of {where}, which lacks it."
            yield Risk("breaking", text, column=name)
