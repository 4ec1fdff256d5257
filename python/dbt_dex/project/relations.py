"""How compiled SQL names a node."""

from dbt_dex.project.manifest import Node
from dbt_dex.sql.parse import INLINED


def compiled_name(node: Node) -> str:
    """What `ref` or `source` gives: the relation, or the CTE of an ephemeral model."""
    if node.materialized == "ephemeral":
        return f"{INLINED}{node.raw['alias']}"
    return str(node.relation_name)


def node_key(node: Node) -> str:
    """Equal to the `relation_key` of a table that names this node."""
    return compiled_name(node).replace('"', "").replace("`", "").lower()
