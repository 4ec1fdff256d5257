"""Each model's own SQL on either side of a change, with a slot for each parent."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from sqlglot import exp

from dbt_dex.changes.clock import CLOCK_ARITHMETIC, LIVE_CLOCK
from dbt_dex.changes.edits import Edits, is_as_built
from dbt_dex.core.errors import CompileError
from dbt_dex.core.lab import Place
from dbt_dex.core.records import Obstacle
from dbt_dex.core.warehouse import Compiler
from dbt_dex.profiler.calls import Sql
from dbt_dex.project.macro_calls import tags
from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.relations import compiled_name
from dbt_dex.project.slots import Slots, slot

BEFORE, AFTER = 0, 1
NEW = "it is new"
"""Why a model that has no other side is not compared."""


class NotCompared(Exception):
    """The message says why. `origin` is the model that it began with, if that is another."""

    def __init__(
        self, reason: str, origin: str | None = None, obstacle: Obstacle = "unsupported"
    ) -> None:
        super().__init__(reason)
        self.origin = origin
        self.obstacle: Obstacle = obstacle


@dataclass(frozen=True)
class StoredParent:
    """A parent in scratch space."""

    relation: str
    place: Place


class ModelSql:
    """The SQL of each model before and after a change, over one set of slots."""

    def __init__(self, edits: Edits, compiler: Compiler, sql: Sql, dialect: str | None) -> None:
        self._edits, self._compiler, self._sql, self.dialect = edits, compiler, sql, dialect
        self._today = {old.id: key for key, old in edits.old.items()}
        nodes = edits.before.nodes | edits.after.nodes
        self.slots = Slots({slot(n): [nodes[key]] for n, key in enumerate(sorted(nodes))}, dialect)
        """For both sides. A parent goes by today's id, or by the baseline's if it was removed."""
        self.written = cache(self._written)
        self.is_edited = cache(self._is_edited)

    def old(self, key: str) -> Node | None:
        edits = self._edits
        return edits.old.get(key) if key in edits.after.nodes else edits.before.nodes[key]

    def _is_edited(self, key: str) -> bool:
        """Whether the model's own SQL differs. If not, today's stands for both sides."""
        node, tokens = self._edits.after.nodes.get(key), self._edits.now.tokens
        if not node or not self.old(key):
            return True
        return bool(self._edits.why(node)) and (
            tokens(self.written(key, BEFORE)) != tokens(self.written(key, AFTER))
        )

    def of(self, key: str, side: int) -> str:
        return self.written(key, AFTER if side == AFTER or not self.is_edited(key) else BEFORE)

    def incremental(self, key: str) -> tuple[str, str] | None:
        """Both sides of an incremental run, if it has SQL of its own. It reads its own slot."""
        edits, old, node = self._edits, self.old(key), self._edits.after.nodes[key]
        if not old or not (edits.was.has_branches(old) or edits.now.has_branches(node)):
            return None
        was, now = edits.was.branches(old), edits.now.branches(node)
        if not (was and now):
            raise NotCompared("the SQL of its incremental run is not known on both sides")
        return (
            self._slotted(was[1], old, edits.before, {old.relation_name: key}),
            self._slotted(now[1], node, edits.after, {node.relation_name: key}),
        )

    def recompiled(self, key: str, side: int, tables: Mapping[str, StoredParent]) -> str:
        """Compiled again, for Jinja that looks at its parents."""
        node, old = self._edits.after.nodes[key], self.old(key)
        if side == BEFORE and old and self._edits.why(node) and self.is_edited(key):
            if not self._renders_alike(old):
                why = "its Jinja reads a changed parent, and its macros or vars may differ too"
                raise NotCompared(why)
            node = old
        places = {parent: table.place for parent, table in tables.items()}
        sql = self._rendered(node, places)
        moved = {table.relation: parent for parent, table in tables.items()}
        return self._slotted(sql, node, self._edits.after, moved)

    def _renders_alike(self, old: Node) -> bool:
        """Whether today's project renders a baseline's model as the baseline did."""
        edits, code = self._edits, self._edits.was.code(old)
        node = edits.after.nodes.get(self._today.get(old.id, ""))
        return edits.was.essences(code).keys().isdisjoint(edits.macros) and not (
            edits.inputs(old.package, code) or (node and edits.variables_behind(node))
        )

    def _rendered(self, node: Node, places: Mapping[str, Place]) -> str:
        if not self._edits.now.knows_command(node):
            return self._compiler.variant(node.raw, places)
        try:
            return self._compiler.as_built(node.raw, places)
        except CompileError:
            raise NotCompared(
                "its SQL depends on flags.WHICH, and cannot be rendered for a build by reads alone"
            ) from None

    def _written(self, key: str, side: int) -> str:
        node = self._edits.after.nodes[key] if side == AFTER else self.old(key)
        if not node:
            raise NotCompared(NEW)
        if node.kind != "model":
            raise NotCompared(f"it is a {node.kind}, whose rows do not follow from its SQL alone")
        if node.language == "python":
            raise NotCompared("it is a Python model")
        edits = self._edits
        templates = edits.now if side == AFTER else edits.was
        if templates.knows_command(node) and not is_as_built(templates.project, node):
            if side == BEFORE and not self._renders_alike(node):
                why = "its SQL depends on flags.WHICH, and on macros or vars that may have changed"
                raise NotCompared(why)
            return self._slotted(self._rendered(node, {}), node, edits.after, {})
        if side == AFTER:
            sql = node.compiled_code or self._compiler.compile(key)
            return self._slotted(sql, node, edits.after, {})
        sql, project = self._full_build(node)
        if key in edits.after.nodes and edits.reads_clock(edits.was, node):
            sql, project = self._at_todays_time(sql, project, node, key)
        return self._slotted(sql, node, project, {})

    def _full_build(self, old: Node) -> tuple[str, Project]:
        """A manifest that dbt wrote may hold no SQL, or the incremental branch."""
        edits, sql = self._edits, old.compiled_code
        if sql and ("incremental_code" in old.raw or not edits.was.has_branches(old)):
            return sql, edits.before
        if branches := edits.was.branches(old):
            return branches[0], edits.before
        if edits.was.essences(edits.was.code(old)).keys().isdisjoint(edits.macros):
            with suppress(CompileError):
                return self._rendered(old, {}), edits.after
        raise NotCompared(
            "the baseline lacks the SQL of its full build; use `against` or `snapshot`"
        )

    def _at_todays_time(
        self, sql: str, project: Project, old: Node, key: str
    ) -> tuple[str, Project]:
        """The baseline's SQL as if dbt had compiled it in this run."""
        edits, code, node = self._edits, self._edits.was.code(old), self._edits.after.nodes[key]
        inputs = edits.inputs(old.package, code)
        if not edits.clock.is_one_run:
            is_alike = inputs == set() and self._renders_alike(old) and old.config == node.config
            if is_alike and not LIVE_CLOCK.search(tags(code)):
                with suppress(CompileError):
                    return self._rendered(old, {}), edits.after
            if CLOCK_ARITHMETIC.search(code) and (
                inputs or tags(code) != tags(edits.now.code(node))
            ):
                why = "its edited Jinja computes with the clock of another run; use `against`"
                raise NotCompared(why)
        return edits.at_todays_time(sql, self.written(key, AFTER), old, node), project

    def _slotted(self, sql: str, node: Node, project: Project, moved: Mapping[str, str]) -> str:
        renamed = self._today if project is self._edits.before else {}
        relations = {
            compiled_name(p): renamed.get(p.id, p.id) for p in project.relations(node.parents)
        }
        sql = self.slots.put(sql, {**relations, **moved})
        stored = node.materialized in ("table", "incremental")
        if not (stored and (node.config.get("contract") or {}).get("enforced")):
            return sql
        casts = []
        for name, column in node.columns.items():
            name = self._sql.quote(name) if column.get("quote") else name
            kind = exp.DataType.build(column.get("data_type") or "text", self.dialect, udt=True)
            casts.append(f"cast({name} as {kind.sql(self.dialect)}) as {name}")
        return f"select {', '.join(casts)} from (\n{sql}\n) dex_contract"
