"""The budget that a workflow needs on a metered warehouse, from the catalog alone."""

import math
from dataclasses import dataclass, replace
from functools import cache

from dbt_dex.core.run import Run
from dbt_dex.profiler.calls import Budget, Catalog
from dbt_dex.project.manifest import Project

READS_TO_DIFF, READS_TO_REPLAY = 10, 20
"""About how often `check --against` reads a model's parents, beyond what a plain check does."""
ROOM_TO_GROW = 2


@dataclass
class Allowance:
    """Works out the `--budget` of the workflow."""

    run: Run
    project: Project
    catalog: Catalog
    budget: Budget

    def __post_init__(self) -> None:
        """The workflow has the project's settings, but not this command's `budget`."""
        cost = self.run.cost.copy()
        cost["budget"] = self.run.settings["budget"]
        self._in_ci = replace(self.budget, run=replace(self.run, cost=cost))

    @property
    def is_needed(self) -> bool:
        return self._in_ci.run.cost["budget"] is None and self._in_ci.is_limited

    def cells(self, whole_check: int) -> int:
        """Enough for a change that reaches every model, rounded up to two digits."""
        catalog = replace(self.catalog, run=self.run.aside())
        built = {node: obj for obj in catalog.objects() for node in obj["nodes"]}
        nodes = self.project.nodes

        @cache
        def read_by(key: str) -> int:
            parents = (parent for parent in nodes[key].parents if parent in nodes)
            return sum(self._in_ci.cells(built[p]) if p in built else read_by(p) for p in parents)

        total = whole_check
        for node in self.project.of_kind("model"):
            total += READS_TO_DIFF * read_by(node.id)
            if node.materialized == "incremental":
                total += READS_TO_REPLAY * read_by(node.id)
        total = max(ROOM_TO_GROW * total, 10)
        step: int = 10 ** (len(str(int(total))) - 2)
        return math.ceil(total / step) * step
