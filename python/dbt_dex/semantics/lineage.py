"""Column-level lineage of a project, resolved in DAG order and only as far as it is asked for.

If the model `paid` is `select cents / 100 as amount from payments where is_settled`, its one field
`amount` has the origin `payments.cents`, and `payments.is_settled` only decides its rows.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from sqlglot import Dialect, exp

from dbt_dex.project.files import seed_header
from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.relations import node_key
from dbt_dex.semantics.columns.namespace import Spelling
from dbt_dex.semantics.columns.resolver import Resolver
from dbt_dex.semantics.columns.shape import Field, Origin, Shape, Usage
from dbt_dex.sql.parse import INLINED, NotUnderstood, relation_key, shared_tree
from dbt_dex.sql.types import named, signature

_SNAPSHOT_COLUMNS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")


@dataclass(frozen=True)
class Resolved:
    """What is known of one node's columns."""

    fields: tuple[Field, ...] | None
    """The node's columns. Unknown is None, never a partial list."""
    reason: str | None = None
    """Why they are unknown."""
    usage: Usage = field(default_factory=Usage)
    read: bool = False
    """Whether the SQL was understood, so that `usage` is whole even if `fields` is unknown."""
    pivot: Shape | None = None
    """Where only a pivot leaves `fields` unknown: the other columns, and what feeds its own."""


class Lineage:
    """The columns of each node, from its compiled SQL and the catalog. It needs no warehouse."""

    def __init__(self, project: Project, root: Path) -> None:
        self.project, self._root = project, root
        alias = {"sqlserver": "tsql", "synapse": "tsql", "glue": "spark"}.get(project.adapter)
        self.dialect = alias or (project.adapter if Dialect.get(project.adapter) else None)
        self._resolved: dict[str, Resolved] = {}
        self.stored: Callable[[Node], tuple[Field, ...] | None] = lambda node: (
            self.of(node.id).fields
        )
        """The columns that readers find in a node's relation, which can lag behind its SQL."""

    def of(self, node_id: str) -> Resolved:
        if node_id not in self._resolved:
            for key in self.project.graph.still_needed(node_id, self._resolved):
                if key in self.project.nodes:
                    self._resolved[key] = self._resolve(self.project.nodes[key])
        return self._resolved[node_id]

    def _resolve(self, node: Node) -> Resolved:
        if node.kind in ("source", "seed"):
            return self._listed(node)
        if node.language == "python":
            return Resolved(None, "it is a Python model")
        if not node.compiled_code:
            return Resolved(None, "it is not compiled in the manifest")
        resolved = self.analyse(node, node.compiled_code)
        if node.kind != "snapshot" or resolved.fields is None:
            return resolved
        renamed = node.config.get("snapshot_meta_column_names") or {}
        deleted = ("dbt_is_deleted",) if node.config.get("hard_deletes") == "new_record" else ()
        spelling = Spelling(self.dialect)
        given = (renamed.get(name) or name for name in _SNAPSHOT_COLUMNS + deleted)
        names = (spelling.name(exp.to_identifier(name)) for name in given)
        return replace(
            resolved, fields=(*resolved.fields, *(Field(n, signature(n)) for n in names))
        )

    def _listed(self, node: Node) -> Resolved:
        types = self.project.catalog.get(node.id, {})
        names = seed_header(self.project, node, self._root) if node.kind == "seed" else list(types)
        if not names:
            missing = "its file cannot be read" if node.kind == "seed" else "no catalog lists it"
            return Resolved(None, missing)
        unquoted = node.kind == "seed" and not node.config.get("quote_columns")
        if unquoted and self.dialect == "snowflake":
            names = [name.upper() for name in names]
        stated = types | (node.config.get("column_types") or {})
        spelled = {name.lower(): kind for name, kind in stated.items()}

        def typed(name: str) -> Field:
            kind = spelled.get(name.lower())
            return Field(name, named(kind, self.dialect) if kind else signature(node.id, name))

        return Resolved(tuple(map(typed, names)), read=True)

    def tree(self, sql: str) -> exp.Query:
        return shared_tree(sql, self.dialect)

    def stranger(self, table: exp.Table) -> Shape | None:
        """The columns of a relation that is no parent of the node that reads it."""
        return None

    def built_columns(self, node: Node) -> list[str]:
        """The names that stand in for those which a pivot takes from the data."""
        return []

    def analyse(self, node: Node, sql: str, this: tuple[Field, ...] | None = None) -> Resolved:
        """Resolve SQL as `node` would run it. `this` is what its own relation holds so far."""
        shapes = {node_key(node): _shape(node, this)} if node.relation_name else {}
        for parent in self.project.relations(node.parents):
            shapes[node_key(parent)] = _shape(parent, self.stored(parent))
        resolver = Resolver(
            self.dialect, lambda table: shapes.get(relation_key(table)) or self.stranger(table)
        )
        try:
            query = self.tree(sql)
            # The ephemeral parents of a parent are inlined too, but only it reads them.
            for cte in query.ctes:
                if cte.alias.lower().startswith(INLINED):
                    shapes.setdefault(cte.alias.lower(), Shape(unknown=frozenset()))
            shape = resolver.query(query, {})
        except NotUnderstood as error:
            return Resolved(None, str(error))
        except RecursionError:
            return Resolved(None, "its SQL is nested too deeply")

        by_data = shape.unknown and all(o.column for o in shape.unknown) and query.find(exp.Pivot)
        if by_data and (built := self.built_columns(node)):
            known = {resolver.fold(each.name): each for each in shape.fields}
            cells = (Field(n, signature(node.id, n), shape.unknown or frozenset()) for n in built)
            shape = Shape(tuple(known.get(resolver.fold(each.name), each) for each in cells))
        counts = Counter(resolver.fold(each.name) for each in shape.fields)
        if shape.unknown is not None and by_data:
            reason = "its pivot takes column names from the data"
            return Resolved(None, reason, resolver.usage, read=True, pivot=shape)
        if shape.unknown is not None:
            reason = "it selects `*` from something whose columns are unknown"
        elif "" in counts:
            reason = "one of its columns has no name"
        elif twice := [name for name, count in counts.items() if count > 1]:
            reason = f"it has two columns named {twice[0]}"
        else:
            return Resolved(shape.fields, None, resolver.usage, read=True)
        return Resolved(None, reason, resolver.usage, read=True)


class BuiltLineage(Lineage):
    """Lineage of the project as it is built, where the catalog names the columns of a pivot."""

    def built_columns(self, node: Node) -> list[str]:
        return list(self.project.catalog.get(node.id, {}))


def _shape(node: Node, fields: tuple[Field, ...] | None) -> Shape:
    """A node's columns as its reader sees them: each is a copy of itself."""
    if fields is None:
        return Shape((), frozenset([node.id]), frozenset([Origin(node.id, None)]))
    seen = (replace(f, origins=frozenset([Origin(node.id, f.name)]), copied=True) for f in fields)
    return Shape(tuple(seen), frozenset([node.id]))
