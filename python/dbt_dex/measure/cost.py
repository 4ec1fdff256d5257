"""The price of running a model's SQL."""

from collections.abc import Mapping

from dbt_dex.core.records import Object
from dbt_dex.profiler.calls import Budget
from dbt_dex.project.manifest import Node, Project


def parent_cells(node: Node, project: Project, built: Mapping[str, Object], budget: Budget) -> int:
    """One read of its built parents, and of those of a parent that is ephemeral or not built."""
    above = project.graph.ancestors(node.id, through=lambda key: key not in built)
    return sum(budget.cells(built[key]) for key in above if key in built)
