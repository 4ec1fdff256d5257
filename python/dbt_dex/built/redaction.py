"""A compiled project without the cell values that its macros and pivots have put into it.

Commands that show SQL or follow columns read this, so no name that they print can be a value. It
also works on dbt's files alone, where a model counts as reading rows if a macro of its can.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from dbt_dex.built.value_names import PIVOT, Vocabulary, holding, is_spelled_in, pieces
from dbt_dex.core.errors import CompileError
from dbt_dex.core.memo import remembered, remembered_tree
from dbt_dex.core.records import Finding, Masked
from dbt_dex.core.warehouse import Compiler
from dbt_dex.core.workspace import Workspace
from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.relations import node_key
from dbt_dex.semantics.lineage import Lineage
from dbt_dex.sql.leaves import leaves, unwritten
from dbt_dex.sql.parse import INLINED, NotUnderstood, shared_tree

READS_ROWS = re.compile(r"\b(run_query|load_result|adapter\s*\.\s*(execute|add_query))\s*\(")
_READS_CATALOG = re.compile(r"\bget_(columns_in_relation|column_schema_from_query)\b")
_CODES = ("compiled_code", "incremental_code")


@dataclass
class Redactor:
    """Makes a copy of a project that is fit to be shown."""

    workspace: Workspace
    compiler: Compiler | None

    def redacted(self, project: Project) -> Project:
        """Today's project. A name that its catalog has masked is masked in its SQL too."""
        listed = (name for types in project.catalog.values() for name in types)
        built = [name.real for name in listed if isinstance(name, Masked)]
        values = CellValues(project, self.workspace, self.compiler, built)
        nodes = dict(project.manifest["nodes"])
        for key in values.by_node.keys() & nodes.keys():
            codes = {name: nodes[key][name] for name in _CODES if nodes[key].get(name)}
            nodes[key] = {**nodes[key], **{n: values.without(key, sql) for n, sql in codes.items()}}
        catalog = {
            key: {
                f"?{place}" if values.is_name(name) else name: kind
                for place, (name, kind) in enumerate(types.items(), 1)
            }
            for key, types in project.catalog.items()
        }
        return Project({**project.manifest, "nodes": nodes}, catalog, project.seed_headers)


class CellValues:
    """The names and literals in one project's compiled SQL and catalog that may be cell values."""

    def __init__(
        self,
        project: Project,
        workspace: Workspace,
        compiler: Compiler | None = None,
        built: Iterable[str] = (),
    ) -> None:
        self._project, self._compiler, self._variables = project, compiler, workspace.var_scopes
        self._lineage = Lineage(project, workspace.root)
        self._dialect = self._lineage.dialect
        self._masks: dict[str, str] = {}
        self.by_node: dict[str, set[str]] = {}
        """The values in the SQL of each node that has any."""
        self.names = set(built)
        """Those that name a column, in SQL or in the catalog."""
        compiled = [node for node in project.nodes.values() if node.compiled_code]
        for node in compiled:
            if self._reads(node, READS_ROWS, "rows"):
                self._take(node)
        for node in compiled:
            if node.kind == "model" and PIVOT.search(sql := node.compiled_code):
                inherited = (project.catalog.get(key, ()) for key in node.parents)
                listed = set(project.catalog.get(node.id, ())).difference(*inherited)
                self.names |= {n for n in listed if self.is_new(n) and not is_spelled_in(n, sql)}
        self._follow_listed_columns(compiled)
        self._lowered = {name.lower() for name in self.names}

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        project = self._project
        made = {node_key(node) for node in project.of_kind("model", "snapshot")}
        loaded = (node for node in project.of_kind("source", "seed") if node_key(node) not in made)
        return Vocabulary(
            [project], (n for node in loaded for n in project.catalog.get(node.id, ()))
        )

    def is_name(self, name: str) -> bool:
        return name.lower() in self._lowered

    def is_new(self, name: str) -> bool:
        return not self._vocabulary.has(name) and not name.lower().startswith(INLINED)

    def _texts(self, node: Node) -> list[str]:
        """What people wrote of its SQL: its file and its macros, and those of what is inlined."""
        macros, texts = self._project.manifest.get("macros", {}), []
        for each in self._project.with_inlined(node):
            texts += [each.raw_code, str(each.arguments), str(each.config)]
            called = self._project.macros_under(each) if macros else []
            texts += [macros[key]["macro_sql"] for key in called if key in macros]
        return texts

    def _reads(self, node: Node, pattern: re.Pattern[str], kind: str) -> bool:
        if self._compiler:
            with suppress(CompileError):
                return any(
                    kind in self._compiler.reads(n.id) for n in self._project.with_inlined(node)
                )
        return any(map(pattern.search, self._texts(node)))

    def _follow_listed_columns(self, compiled: list[Node]) -> None:
        """A macro that lists a parent's columns passes their names on."""
        pivots = (node.id for node in compiled if PIVOT.search(node.compiled_code))
        below, known = self._project.hops([*self.by_node, *pivots]), holding(self.names)
        for node in (node for node in compiled if node.id not in self.by_node):
            lists = self._reads(node, _READS_CATALOG, "catalog")
            if lists and below.get(node.id):
                self._take(node)
            elif self.names and known.search(node.compiled_code):
                self._take(node, lambda text: bool(known.search(text)))
            elif lists and node.kind == "model":
                self._take(node, self._is_left_over(node))

    def _is_left_over(self, node: Node) -> Callable[[str], bool]:
        """Tells a name that only an earlier build of a parent can have given."""
        parents = [self._project.nodes[key] for key in node.parents if key in self._project.nodes]
        given = [*self._texts(node), *(p.compiled_code for p in parents)]
        written = pieces(" ".join([*given, str(self._variables)]))

        def is_left_over(text: str) -> bool:
            rest = {piece for piece in pieces(text) - written if not piece.isdigit()}
            if not rest or not any(parent.kind == "model" for parent in parents):
                return False
            fields = [self._lineage.of(parent.id).fields for parent in parents]
            names = " ".join(each.name for known in fields for each in known or ())
            return None not in fields and not rest <= pieces(names)

        return is_left_over

    def _take(self, node: Node, only: Callable[[str], bool] = bool) -> None:
        """Note what nobody wrote in its SQL. SQL that cannot be read may hold anything."""
        found, written = set[str](), "\n".join([*self._texts(node), str(self._variables)])
        for sql in filter(None, map(node.raw.get, _CODES)):
            try:
                texts = unwritten(sql, self._dialect, written)
            except NotUnderstood:
                if only is bool:
                    self.by_node[node.id] = found
                continue
            for leaf in (leaf for leaf in _texts_in(sql, self._dialect) if leaf.name in texts):
                is_name = isinstance(leaf, exp.Identifier)
                if (not is_name or self.is_new(leaf.name)) and only(leaf.name):
                    found.add(leaf.name)
                    self.names.update([leaf.name] if is_name else [])
        if found:
            self.by_node[node.id] = found

    def without(self, key: str, sql: str) -> str:
        """A node's SQL with a mask for each value. One that cannot be read is left out whole."""
        try:
            texts = _texts_in(sql, self._dialect)
        except NotUnderstood:
            return "-- not shown: it may hold values that a macro read from the warehouse"
        found = {at: leaf for at, leaf in enumerate(texts) if leaf.name in self.by_node[key]}
        masks = []
        for at, leaf in found.items():
            if isinstance(leaf, exp.Identifier) and not self.is_new(leaf.name):
                continue
            mask = self._masks.setdefault(leaf.name.lower(), f"?v{len(self._masks) + 1}")
            masks.append((at, re.sub(r"\d+", "0", leaf.name) if leaf.is_number else mask))
        return _masked(sql, self._dialect, tuple(masks)) if found else sql


@remembered
def _masked(sql: str, dialect: str | None, masks: tuple[tuple[int, str], ...]) -> str:
    """Each mask comes with the place of its text among those of the query."""
    texts = _texts_of(tree := shared_tree(sql, dialect).copy())
    for at, mask in masks:
        texts[at].set("this", mask)
        if isinstance(texts[at], exp.Identifier):
            texts[at].set("quoted", True)
    return tree.sql(dialect, pretty=True, comments=False, copy=False)


@remembered_tree
def _texts_in(sql: str, dialect: str | None) -> list[exp.Expr]:
    return _texts_of(shared_tree(sql, dialect))


def _texts_of(tree: exp.Expr) -> list[exp.Expr]:
    """Names and literals, but no keyword or function."""
    others = exp.Var, exp.Func, exp.DataType
    return [leaf for leaf in leaves(tree) if not isinstance(leaf, others)]


def hide_values(findings: Iterable[Finding], *sides: CellValues) -> None:
    """Put `?` for each value in findings that were made from SQL as it is."""
    names = (name for side in sides for name in side.names)
    hidden = {name for name in names if all(side.is_new(name) for side in sides)}
    for side in sides:
        literals = set().union(*side.by_node.values()) - side.names
        hidden |= {text for text in literals if not text.isdigit()}  # a message's are counts
    pattern = holding(hidden)
    for finding in findings:
        finding["column"] = finding["column"] and pattern.sub("?", finding["column"])
        finding["message"] = pattern.sub("?", finding["message"])
        finding["fix"] = pattern.sub("?", finding["fix"])
