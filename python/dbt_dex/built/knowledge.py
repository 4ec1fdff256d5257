"""What holds of each relation's rows, by its tests and, through the DAG, by its SQL."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TypeVar

from sqlglot import exp

from dbt_dex.built.key_habits import KeyHabits
from dbt_dex.built.reading import Reading, Rows
from dbt_dex.built.value_names import Judge, holding
from dbt_dex.core.errors import CompileError, QueryError
from dbt_dex.core.records import Object
from dbt_dex.core.warehouse import Compiler
from dbt_dex.profiler.calls import Catalog
from dbt_dex.project.compiled import with_macros
from dbt_dex.project.declared import DeclaredJoin, configured, declarations, declared_joins
from dbt_dex.project.manifest import RELATIONS, Node, Project
from dbt_dex.project.relations import compiled_name, node_key
from dbt_dex.project.slots import Slots
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import outputs
from dbt_dex.semantics.equivalence import Table
from dbt_dex.semantics.facts import Dependency, Facts, Listed, because
from dbt_dex.semantics.guarantees import Guarantees, as_facts
from dbt_dex.semantics.nulls import absences
from dbt_dex.semantics.reasoner import Reasoner
from dbt_dex.semantics.units import Units
from dbt_dex.semantics.values import literal, model_facts, possible_values
from dbt_dex.sql.leaves import leaves
from dbt_dex.sql.parse import NotBuilt, NotUnderstood, parse, stored_name
from dbt_dex.sql.types import named

Found = TypeVar("Found")
HOLD_THEIR_SELECT = ("table", "view", "ephemeral")


@dataclass(frozen=True)
class Known:
    """What a relation is expected to hold. It guides a search, and is no ground for a proof."""

    declared: Facts = field(default_factory=Facts)
    """What follows if all that the project declares is true."""
    presumed: Facts = field(default_factory=Facts)
    """Also what would hold if each column that is named as its table's id were unique."""
    optional: frozenset[str] = frozenset()
    """The columns that an outer join leaves null."""

    @cached_property
    def values(self) -> dict[str, list[str]]:
        """For a column that can hold only a few values, those."""
        return {name: listed.values for name, listed in self.declared.values.items()}

    def says_the_same_as(self, other: "Known") -> bool:
        return (
            self.declared.says_the_same_as(other.declared)
            and self.presumed.says_the_same_as(other.presumed)
            and self.optional == other.optional
        )


@dataclass(eq=False)
class Knowledge:
    """Binds each model, and carries facts down the DAG. Columns are spelled as in a bound query."""

    project: Project
    compiler: Compiler
    catalog: Catalog
    reading: Reading

    def __post_init__(self) -> None:
        self.dialect = self.reading.warehouse.dialect
        self.types, self.bound = cache(self._types), cache(self._bound)
        self.reasoner = cache(self._reasoner)
        self.units = Units(self.bound, self.types)
        self._known: dict[str, Known] = {}
        self._proven: dict[str, Facts] = {}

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

    def is_named_after_value(self, node: Node, name: str) -> bool:
        """Whether a name in its table or its SQL may have been made from a cell's value."""
        values = self._judge.hidden(node.id)
        if node.kind == "model" and node.language == "sql":
            try:
                values |= self.compiler.fetched(node.id) | self._judge.hidden_above(node)
            except CompileError:
                return True
        return bool(values and holding(values).search(name))

    @cached_property
    def built(self) -> dict[str, dict[str, str]]:
        return {
            node: {column["name"]: column["data_type"] for column in obj["columns"]}
            for obj in self._listed
            for node in obj["nodes"]
        }

    @cached_property
    def with_macros(self) -> Project:
        return with_macros(self.project, self.compiler)

    @cached_property
    def joins(self) -> list[DeclaredJoin]:
        return declared_joins(self.project)

    @cached_property
    def _namesakes(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in self.project.of_kind(*RELATIONS):
            found.setdefault(node_key(node), []).append(node)
        return found

    @cached_property
    def key_habits(self) -> KeyHabits:
        return KeyHabits(self.project, self.bound, self.reading.names.words)

    @cached_property
    def guarantees(self) -> Guarantees:
        return Guarantees(self.with_macros, self.spelled)

    def _types(self, node: Node) -> dict[str, str]:
        """By the warehouse's names. Raises NotUnderstood."""
        if types := self.built.get(node.id):
            return types
        if node.kind == "model" and node.language == "sql":
            with suppress(CompileError, QueryError):
                return self.reading.types(Rows.of("dex_parent", self.compiler.compile(node.id)))
        raise NotBuilt(f"its parent {node.name} is not built")

    def most_rows_above(self, node: Node) -> int:
        """The catalog's estimate for the largest table that it is or comes from."""
        above = {node.id, *(each.id for each in self.project.ancestors(node))}
        tables = (obj for obj in self._listed if above.intersection(obj["nodes"]))
        return max((obj["row_count"] or 0 for obj in tables), default=0)

    def relation(self, node: Node) -> str:
        """What may follow FROM: its name or, if it is ephemeral, its SQL. Raises CompileError."""
        if node.materialized == "ephemeral":
            return f"(\n{self.compiler.compile(node.id)}\n)"
        return compiled_name(node)

    def parents(self, node: Node) -> list[Node]:
        """Those that hold rows, which a function or a metric does not."""
        return self.project.relations(node.parents)

    def _bound(self, node: Node, incremental: bool = False) -> BoundModel:
        """Raises NotUnderstood or CompileError."""
        if node.language != "sql":
            raise NotUnderstood("it is a Python model")
        return self.bind(node, self.compiler.compile(node.id, incremental), incremental)

    def bind(self, node: Node, compiled: str, incremental: bool = False) -> BoundModel:
        """One rendering of a model. Raises NotUnderstood."""
        slots = Slots.of(self.parents(node) + ([node] if incremental else []), self.dialect)
        sql = slots.put(compiled)
        columns = {name: list(self.types(nodes[0])) for name, nodes in slots.parents.items()}
        return BoundModel(node, sql, slots.parents, columns, self.dialect)

    def _reasoner(self, bound: BoundModel) -> Reasoner:
        """One that takes all that is declared of the parents for true."""
        return Reasoner(lambda table: self.at(bound, table.name).declared)

    def prover(self, bound: BoundModel) -> Reasoner:
        """A reasoner that uses only what is proven of the parents."""

        def facts(table: exp.Table) -> Facts:
            nodes = bound.parents.get(table.name)
            return self.proven(nodes[0]) if nodes else Facts()

        return Reasoner(facts, for_proof=True, dialect=self.dialect)

    def tables(self, bound: BoundModel) -> dict[str, Table]:
        """The parents, as a proof of equality may take them."""
        return {
            slot: Table(
                {stored_name(n, self.dialect): kind for n, kind in self.types(parent).items()},
                self.proven(parent),
                node_key(parent),
            )
            for slot, (parent, *_) in bound.parents.items()
        }

    def at(self, bound: BoundModel, name: str) -> Known:
        return self.of(bound.parents[name][0]) if name in bound.parents else Known()

    def of(self, node: Node) -> Known:
        return self._parents_first(node, self._known, self._expect)

    def proven(self, node: Node) -> Facts:
        """What holds after any green build, each fact with the tests that it assumes."""
        return self._parents_first(node, self._proven, self._prove)

    def guaranteed(self, node: Node) -> Facts:
        """The part of `proven` that the relation's own tests and constraints give."""
        facts = Facts()
        for each in self.same(node):
            facts |= self.guarantees.of(each)
        with suppress(NotUnderstood):
            types = self.types(node).items()
            facts |= Facts(
                types={stored_name(n, self.dialect): named(t, self.dialect) for n, t in types},
                is_collated=any("collate" in kind.lower() for _, kind in types),
            )
        return facts

    def _parents_first(
        self, node: Node, found: dict[str, Found], read: Callable[[Node], Found]
    ) -> Found:
        """Without recursion, since a DAG can be deeper than Python allows."""

        def needs_parents(key: str) -> bool:
            return key not in found and key.startswith("model.")

        graph = self.project.graph
        above = graph.ancestors(node.id, through=needs_parents) if needs_parents(node.id) else []
        for each in [*self.project.relations(graph.in_order(above)), node]:
            if each.id not in found:
                found[each.id] = read(each)
        return found[node.id]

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

    def _prove(self, node: Node) -> Facts:
        derived = Facts()
        if node.kind == "model":
            with suppress(NotUnderstood, CompileError):
                bound = self.bound(node)
                derived = model_facts(bound, self.prover(bound)).proven()
        # What holds of one incremental run need not hold of all, and a hook can change any row.
        if node.materialized not in HOLD_THEIR_SELECT or node.config.get("post-hook"):
            derived = Facts(is_collated=derived.is_collated)
        return derived | self.guaranteed(node)

    def _expect(self, node: Node) -> Known:
        own, derived = self.declared(node), Known()
        if node.kind == "model":
            with suppress(NotUnderstood, CompileError):
                derived = self.derived(self.bound(node))
        declared, presumed = (_varying(f, own) | own for f in (derived.declared, derived.presumed))
        presumed = presumed if presumed.keys else presumed | self._named_key(node)
        return Known(declared, presumed, derived.optional.difference(declared.not_null))

    def declared(self, node: Node) -> Facts:
        """What the project says of the relation itself, enforced or not."""
        facts = Facts()
        for same in self.same(node):
            for each in [*declarations(self.project, same), *configured(same)]:
                evidence = because("declaration", each.source)
                if not (columns := self.spelled(node, each.columns)):
                    continue
                if each.kind != "accepted_values":
                    facts |= as_facts(each, columns, evidence)
                elif each.test and (values := self.accepted(each.test)):
                    facts |= Facts(values={columns[0]: Listed(values, evidence)})
        return facts

    def accepted(self, test: Node) -> list[str]:
        """The values of an `accepted_values` test, unless a macro reads them from the warehouse."""
        given = test.arguments.get("values")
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
                    guess = because("guess", f"{name} is named as the id of {table}")
                    return Facts.of_keys([[stored_name(name, self.dialect)]], guess)
        return Facts()

    def derived(self, bound: BoundModel) -> Known:
        """What follows from the SQL alone."""
        query = bound.query
        declared = presumed = model_facts(bound, self.reasoner(bound))
        parents = [self.at(bound, name) for name in bound.parents]
        if any(each.presumed.rules != each.declared.rules for each in parents):
            presumed = Reasoner(lambda table: self.at(bound, table.name).presumed).facts(query)
        if self.compiler.reads(bound.node.id) and (fetched := self.fetched(bound.node)):
            declared, presumed = (_without_values(each, fetched) for each in (declared, presumed))
        optional = frozenset(
            name
            for name in query.named_selects
            if any(self.absences(bound, value) for value in outputs(query, name))
        )
        return Known(declared, presumed, optional)

    def absences(self, bound: BoundModel, value: exp.Expr) -> list[exp.Expr]:
        """The outer joins, and the optional columns of parents, that can make a value null."""
        return [
            each
            for each in absences(bound.origins, value, aggregates=True)
            if not (root := bound.origins.root(each)) or root[1] in self.at(bound, root[0]).optional
        ]

    def possible(self, bound: BoundModel, values: list[exp.Expr]) -> tuple[list[str], bool]:
        """The constants that these expressions are known to take, and whether they take no more."""
        found, evidence = possible_values(bound, self.reasoner(bound), values)
        return found, evidence is not None


def _varying(derived: Facts, declared: Facts) -> Facts:
    """A declared key says that each of its columns varies, whatever today's SQL puts there."""
    varying = {name for rule in declared.rules for name in rule.given}
    values = {name: listed for name, listed in derived.values.items() if name not in varying}
    constant = {name for rule in derived.rules if not rule.given for name in rule.fixed} & varying
    rules = (Dependency(r.given | constant, r.fixed - constant, r.evidence) for r in derived.rules)
    return replace(derived, rules=tuple(rules), values=values)


def _without_values(facts: Facts, fetched: set[str]) -> Facts:
    """Rows are invented from the lists of values, so none may hold what a macro read."""
    texts = [each.lower() for each in fetched if each]
    kept = {
        name: listed
        for name, listed in facts.values.items()
        if not any(text in value.lower() for value in listed.values for text in texts)
    }
    return replace(facts, values=kept)
