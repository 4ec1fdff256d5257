"""What is known of each relation from the project's files alone."""

from dataclasses import dataclass

from sqlglot import exp

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.project.manifest import Node
from dbt_dex.project.relations import node_key
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.columns.shape import origins_of
from dbt_dex.semantics.equivalence import Table
from dbt_dex.semantics.facts import Facts
from dbt_dex.semantics.lineage import Lineage
from dbt_dex.sql.parse import NotBuilt, NotUnderstood, stored_name

_UNKNOWN_TYPE = "unknown"


@dataclass(eq=False)
class WrittenKnowledge(Knowledge):
    """Columns come from the SQL, and not from a catalog.

    Where no SQL lists them, as for a source, they are those that are documented or that a
    model reads. That is enough to find a fault, but such a list may lack some.
    """

    lineage: Lineage

    def __post_init__(self) -> None:
        super().__post_init__()
        self._listed = []

    def inherits_fetched(self, node: Node) -> bool:
        return False

    def _types(self, node: Node) -> dict[str, str]:
        listed = (self.lineage.of(each.id).fields for each in self.same(node))
        if fields := next(filter(None, listed), None):
            return {
                each.name: each.type.name if each.type.known else _UNKNOWN_TYPE for each in fields
            }
        names = {name.lower(): stored_name(name, self.dialect) for name in node.columns}
        for child in self.project.children[node.id]:
            if child.kind == "model":
                resolved = self.lineage.of(child.id)
                read = origins_of(resolved.fields or ()) | resolved.usage.row_origins
                names |= {name.lower(): name for key, name in read if name and key == node.id}
        if not names:
            raise NotBuilt(f"only the warehouse knows the columns of {node.name}")
        return dict.fromkeys(sorted(names.values()), _UNKNOWN_TYPE)

    def untyped_tables(self, before: BoundModel, after: BoundModel) -> dict[str, Table]:
        """The parents, for a proof that assumes no test and no type. Raises NotUnderstood."""
        casts = (cast for side in (before, after) for cast in side.query.find_all(exp.Cast))
        # A cast to text keeps any collation that its column has.
        facts = Facts(is_collated=any(c.to.is_type(*exp.DataType.TEXT_TYPES) for c in casts))
        tables = {}
        for slot, (parent, *_) in after.parents.items():
            if self.lineage.of(parent.id).fields is None:
                raise NotUnderstood(f"only the warehouse knows the columns of {parent.name}")
            names = (stored_name(name, self.dialect) for name in after.columns[slot])
            tables[slot] = Table(dict.fromkeys(names, _UNKNOWN_TYPE), facts, node_key(parent))
        return tables
