"""Whether a test compares a measure with another relation."""

from dbt_dex.commands.contracts.promises import column_key
from dbt_dex.core.phrases import mentioned
from dbt_dex.project.manifest import Node
from dbt_dex.semantics.lineage import Lineage


def is_reconciled(node: Node, column: str, lineage: Lineage) -> bool:
    project, key = lineage.project, column_key(column)
    for test in (child for child in project.children.get(node.id, []) if child.kind == "test"):
        if test.test_name == "reconciles":
            names = (test.raw.get("column_name"), test.arguments.get("column"))
            if project.subject(test) is node and key in (column_key(str(n)) for n in names if n):
                return True
        elif not test.test_name and len(test.parents) > 1 and _reads(test, node, key, lineage):
            return True
    return False


def _reads(test: Node, node: Node, column: str, lineage: Lineage) -> bool:
    """SQL that cannot be resolved is taken to read each name in its text."""
    resolved = lineage.of(test.id)
    if not resolved.read:
        return bool(mentioned([column], test.compiled_code or test.raw_code))
    origins = resolved.usage.row_origins | resolved.usage.computed_on
    return any(o.node == node.id and (o.column or "").lower() == column for o in origins)
