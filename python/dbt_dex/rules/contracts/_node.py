"""What a rule of `contracts` is given."""

from dataclasses import dataclass
from functools import cached_property

from dbt_dex.core.run import Run
from dbt_dex.profiler.calls import Names
from dbt_dex.project.manifest import Node
from dbt_dex.semantics.contracts import Promise, is_enforced, promises
from dbt_dex.semantics.lineage import Lineage


@dataclass(frozen=True)
class CheckedNode:
    """A selected model, seed, snapshot, source or exposure, and what is known of it."""

    node: Node
    lineage: Lineage
    names: Names
    run: Run

    @cached_property
    def promises(self) -> list[Promise]:
        return promises(self.node, self.lineage) if is_enforced(self.node) else []

    @property
    def readers(self) -> list[Node]:
        return self.lineage.project.children.get(self.node.id, [])

    def having(self, *statuses: str) -> list[Promise]:
        return [each for each in self.promises if each["status"] in statuses]
