"""What holds of each relation's rows, by its tests and, through the DAG, by its SQL."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from sqlglot import exp

from dbt_dex.built.reading import Reading, Rows
from dbt_dex.built.value_names import Judge, holding
from dbt_dex.core.errors import CompileError, QueryError
from dbt_dex.core.records import Object
from dbt_dex.core.warehouse import Compiler
from dbt_dex.profiler.calls import Catalog
from dbt_dex.project.declared import column_names, declared_grains
from dbt_dex.project.manifest import RELATIONS, Node, Project
from dbt_dex.project.relations import node_key
from dbt_dex.project.slots import Slots
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import choices, outputs
from dbt_dex.semantics.facts import ROW, Facts, Reader
from dbt_dex.semantics.nulls import absences
from dbt_dex.sql.leaves import leaves
from dbt_dex.sql.parse import NotBuilt, NotUnderstood, parse, stored_name

Values = dict[str, list[str]]


@dataclass(frozen=True)
class Known:
    """Columns are spelled as in a qualified query."""

    proven: Facts = field(default_factory=Facts)
    presumed: Facts = field(default_factory=Facts)
    """Also what would hold if each column that is named as its table's id were unique."""
    values: Values = field(default_factory=dict)
    """For a column that can hold only a few values, those."""
    optional: frozenset[str] = frozenset()
    """The columns that an outer join leaves null."""


@dataclass
class Knowledge:
    project: Project
    compiler: Compiler
    catalog: Catalog
    reading: Reading

    def __post_init__(self) -> None:
        self.dialect = self.reading.warehouse.dialect
        self.types, self.bound = cache(self._types), cache(self._bound)
        self.reader = cache(self._reader)
        self._known: dict[str, Known] = {}

    @cached_property
    def _listed(self) -> list[Object]:
        return replace(self.catalog, run=self.catalog.run.aside(schemas=[])).bare()

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self.project, self.compiler, self.reading, self._listed)

    def inherits_fetched(self, node: Node) -> bool:
        """Whether a column that it reads may be named after a value, also by an earlier build."""
        return self.compiler.inherits_fetched(node.id) or bool(self._judge.hidden_above(node))

    def fetched(self, node: Node) -> set[str]:
        """The values in its SQL, also those that an earlier build of a parent made into names."""
        found = self.compiler.fetched(node.id)
        if self.compiler.reads(node.id) and (names := self._judge.hidden_above(node)):
            with suppress(NotUnderstood):
                query = parse(self.compiler.compile(node.id), self.dialect)
                texts = (leaf.name for leaf in leaves(query))
                found = found | set(filter(holding(names).search, texts))
        return found

    @cached_property
    def built(self) -> dict[str, dict[str, str]]:
        return {
            node: {column["name"]: column["data_type"] for column in obj["columns"]}
            for obj in self._listed
            for node in obj["nodes"]
        }

    @cached_property
    def with_macros(self) -> Project:
        return Project({**self.project.manifest, **self.compiler.manifest_rest()})

    @cached_property
    def _namesakes(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in self.project.of_kind(*RELATIONS):
            found.setdefault(node_key(node), []).append(node)
        return found

    @cached_property
    def _grains(self) -> dict[str, list[list[str]]]:
        return declared_grains(self.project)

    def _types(self, node: Node) -> dict[str, str]:
        """By the warehouse's names. Raises NotUnderstood."""
        if types := self.built.get(node.id):
            return types
        if node.kind == "model" and node.language == "sql":
            with suppress(CompileError, QueryError):
                return self.reading.types(Rows.of("dex_parent", self.compiler.compile(node.id)))
        raise NotBuilt(f"its parent {node.name} is not built")

    def parents(self, node: Node) -> list[Node]:
        """Those that hold rows, which a function or a metric does not."""
        known = (self.project.nodes.get(key) for key in node.parents)
        return [parent for parent in known if parent and parent.kind in RELATIONS]

    def _bound(self, node: Node, incremental: bool = False) -> BoundModel:
        """Raises NotUnderstood or CompileError."""
        if node.language != "sql":
            raise NotUnderstood("it is a Python model")
        slots = Slots.of(self.parents(node) + ([node] if incremental else []), self.dialect)
        sql = slots.put(self.compiler.compile(node.id, incremental))
        columns = {name: list(self.types(nodes[0])) for name, nodes in slots.parents.items()}
        return BoundModel(node, sql, slots.parents, columns, self.dialect)

    def _reader(self, bound: BoundModel, presumed: bool) -> Reader:
        def facts(table: exp.Table) -> Facts:
            known = self.at(bound, table.name)
            return known.presumed if presumed else known.proven

        return Reader(facts)

    def at(self, bound: BoundModel, name: str) -> Known:
        return self.of(bound.parents[name][0]) if name in bound.parents else Known()

    def of(self, node: Node) -> Known:
        waiting = [node]
        while waiting:  # a stack, since a DAG can be deeper than Python's recursion limit
            above = self.parents(waiting[-1]) if waiting[-1].kind == "model" else []
            if unknown := [each for each in above if each.id not in self._known]:
                waiting += unknown
            elif (each := waiting.pop()).id not in self._known:
                self._known[each.id] = self._read(each)
        return self._known[node.id]

    def same(self, node: Node) -> list[Node]:
        """The nodes that name its relation: a seed can be a source too."""
        return self._namesakes.get(node_key(node), [node])

    def tests(self, node: Node) -> list[Node]:
        """The data tests of a node, and of any other that names its relation."""
        same = self.same(node)
        children = (child for each in same for child in self.project.children[each.id])
        return [
            test
            for test in children
            if test.kind == "test" and (not test.test_name or self.project.subject(test) in same)
        ]

    def spelled(self, node: Node, names: Iterable[str]) -> list[str] | None:
        """Declared names as a qualified query has them, if all are columns."""
        with suppress(NotUnderstood, KeyError):
            spelling = {name.lower(): name for name in self.types(node)}
            return [stored_name(spelling[name.lower()], self.dialect) for name in names]
        return None

    def column_of(self, node: Node, test: Node) -> str | None:
        names = self.spelled(node, column_names(test.arguments.get("column_name")))
        return names[0] if names and len(names) == 1 else None

    def _read(self, node: Node) -> Known:
        declared, derived = self.declared(node), Known()
        if node.kind == "model":
            with suppress(NotUnderstood, CompileError):
                derived = self.derived(self.bound(node))
        # A declared key says that each of its columns varies, whatever today's SQL puts there.
        varying = {name for given, _ in declared.proven.rules for name in given}
        proven, presumed = (
            _varying(facts, varying) | declared.proven
            for facts in (derived.proven, derived.presumed)
        )
        values = {name: v for name, v in derived.values.items() if name not in varying}
        presumed = presumed if presumed.keys else presumed | self._named_key(node)
        optional = derived.optional - proven.not_null
        return Known(proven, presumed, values | declared.values, optional)

    def declared(self, node: Node) -> Known:
        same, filled, values = self.same(node), [], {}
        grains = [grain for each in same for grain in self._grains.get(each.id, [])]
        for holder in [node.raw, *node.columns.values()]:
            for rule in holder.get("constraints") or []:
                if rule["type"] in ("not_null", "primary_key"):
                    filled += self.spelled(node, rule.get("columns") or [holder["name"]]) or []
        for test in (each for each in self.tests(node) if not each.config.get("where")):
            if (name := self.column_of(node, test)) and test.test_name == "not_null":
                filled.append(name)
            elif name and test.test_name == "accepted_values" and (found := self.accepted(test)):
                values[name] = found
        if node.kind == "snapshot":
            key = column_names(node.config.get("unique_key"))
            start, end, version = snapshot_columns(node)
            grains += [[*key, start], [*key, end], [version]]
            filled += self.spelled(node, [start, version]) or []
        facts = Facts.declared(filter(None, (self.spelled(node, g) for g in grains)), filled)
        return Known(facts, facts, values)

    def accepted(self, test: Node) -> list[str]:
        """The values of an `accepted_values` test, unless a macro reads them from the warehouse."""
        given: Any = test.arguments.get("values")
        if isinstance(given, list) and "{" not in str(given) and test.arguments.get("quote", True):
            return [str(value) for value in given if value is not None]
        with suppress(CompileError, NotUnderstood):
            lists = list(parse(self.compiler.compile(test.id), self.dialect).find_all(exp.In))
            found = [literal(each) for each in lists[-1].expressions] if lists else []
            return [] if self.compiler.reads(test.id) else [v for v in found if v is not None]
        return []

    def _named_key(self, node: Node) -> Facts:
        with suppress(NotUnderstood):
            role, table = self.reading.names.role, node.identifier or node.name
            for name, kind in self.types(node).items():
                if name.lower().endswith(("id", "key", "sk", "pk")) and (
                    role(table, name, kind) in ("own_id", "surrogate")
                ):
                    return Facts.declared([[stored_name(name, self.dialect)]])
        return Facts()

    def derived(self, bound: BoundModel) -> Known:
        """What follows from the SQL alone."""
        query, values, optional = bound.query, Values(), set()
        for name in query.named_selects:
            found, is_all = self.possible(bound, outputs(query, name))
            values |= {name: found} if found and is_all else {}
            if any(self.absences(bound, value) for value in outputs(query, name)):
                optional.add(name)
        facts = (self.reader(bound, presumed).facts(query) for presumed in (False, True))
        return Known(next(facts), next(facts), values, frozenset(optional))

    def absences(self, bound: BoundModel, value: exp.Expr) -> list[exp.Expr]:
        """The outer joins, and the optional columns of parents, that can make a value null."""
        return [
            each
            for each in absences(bound.origins, value, aggregates=True)
            if not (root := bound.origins.root(each)) or root[1] in self.at(bound, root[0]).optional
        ]

    def possible(self, bound: BoundModel, values: list[exp.Expr]) -> tuple[list[str], bool]:
        """The constants that these expressions are known to take, and whether they take no more."""
        found, is_all = list[str](), True
        for node in (
            each for value in values for each in bound.origins.walk(value, _exact_choices)
        ):
            if root := bound.origins.root(node):
                listed = self.at(bound, root[0]).values.get(root[1])
                found, is_all = found + (listed or []), is_all and bool(listed)
            elif (text := literal(node)) is not None:
                found.append(text)
            elif isinstance(node, exp.Column):
                is_all = is_all and bool(bound.origins.step(node))
            elif not (isinstance(node, exp.Null) or _exact_choices(node)):
                is_all = False
        return list(dict.fromkeys(found)), is_all


def snapshot_columns(node: Node) -> list[str]:
    renamed = node.config.get("snapshot_meta_column_names") or {}
    return [renamed.get(name) or name for name in ("dbt_valid_from", "dbt_valid_to", "dbt_scd_id")]


def literal(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Boolean):
        return str(node.this).lower()
    if isinstance(node, exp.Neg) and node.this.is_number:
        return f"-{node.this.name}"
    return node.name if isinstance(node, exp.Literal) else None


def _exact_choices(node: exp.Expr) -> list[exp.Expr]:
    changing = (exp.Lower, exp.Upper, exp.Trim, exp.DateTrunc, exp.TimestampTrunc, exp.Date)
    return [] if isinstance(node, changing) else choices(node)


def _varying(facts: Facts, names: set[Any]) -> Facts:
    """The facts, less those that follow from one of these columns being constant."""
    constant = {name for given, fixed in facts.rules if not given for name in fixed} & names
    if not constant or ROW in constant:
        return facts
    rules = ((given | constant, fixed - constant) for given, fixed in facts.rules)
    return Facts(frozenset(rules), facts.not_null)
