"""A model's inputs, and which invented rows they allow."""

import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from sqlglot import exp

from dbt_dex.built.knowledge import Knowledge, Known
from dbt_dex.core.errors import CompileError
from dbt_dex.project.declared import DeclaredJoin, checks
from dbt_dex.project.manifest import Node
from dbt_dex.project.slots import Slots
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.facts import ROW, Facts, Passes, Terms
from dbt_dex.sql.leaves import WORD, leaves
from dbt_dex.sql.parse import NotUnderstood, parse, stored_name
from dbt_dex.witness.domains import vocabulary

Row = dict[str, str]
"""Each value as the text that is cast to its column's type. A column that it lacks is null."""
Fixture = dict[str, list[Row]]
"""By slot."""
_UNDERSTOOD = ("unique", "not_null", "unique_combination_of_columns", "relationships")


@dataclass(frozen=True)
class Cell:
    """One column of an input."""

    name: str
    """As the warehouse spells it."""
    type: str
    family: str


@dataclass(frozen=True)
class Link:
    """A declared foreign key. `slot` is None if the model does not read the parent."""

    columns: list[str]
    parent: Node
    slot: str | None
    parent_columns: list[str]


@dataclass(frozen=True)
class Input:
    """One parent of a model, with the rules for the rows that are invented for it."""

    nodes: list[Node]
    cells: dict[str, Cell]
    """By their names in a qualified query."""
    known: Known
    facts: Facts
    """What its invented rows obey."""
    links: list[Link]
    null_repeats: frozenset[str] = frozenset()
    """The keys that may be null in several rows, which the test `unique` allows."""

    @cached_property
    def required(self) -> set[str]:
        return set(self.known.declared.not_null) & self.cells.keys()

    @cached_property
    def identifying(self) -> set[str]:
        """The columns without which `allows` cannot judge its rows."""
        return self.required.union(*self.facts.keys)

    @cached_property
    def _rules(self) -> list[tuple[list[str], list[Passes], Terms]]:
        """The columns and the conditions on which two rows agree, and what that fixes."""
        rules = []
        for given, fixed, _ in self.facts.ordered:
            names = [str(each) for each in given if not isinstance(each, Passes)]
            conditions = [each for each in given if isinstance(each, Passes)]
            if len(given) == 1 and given <= self.null_repeats:
                conditions.append(Passes(names[0], "not null"))
            rules.append((names, conditions, fixed))
        return rules

    def settled(self, row: Row, others: list[Row]) -> Row | None:
        """The row with whatever the others fix of it, or None if it would repeat a key."""
        for names, conditions, fixed in self._rules if others else ():
            for other in others:
                agree = list(map(row.get, names)) == list(map(other.get, names))
                if agree and all(_both_pass(row, other, each) for each in conditions):
                    if ROW in fixed:
                        return None
                    if any(row.get(str(name)) != other.get(str(name)) for name in fixed):
                        row = {n: v for n, v in row.items() if n not in fixed}
                        row |= {n: v for n, v in other.items() if n in fixed}
        return row

    def allows(self, rows: list[Row]) -> bool:
        return all(
            self.required <= row.keys() and self.settled(row, rows[:place]) == row
            for place, row in enumerate(rows)
        )


def _both_pass(row: Row, other: Row, condition: Passes) -> bool:
    values = {each.get(str(condition.term)) for each in (row, other)}
    return None not in values if condition.test == "not null" else values <= {"true", "1"}


def is_valid(inputs: dict[str, Input], fixture: Fixture) -> bool:
    return all(each.allows(fixture[name]) for name, each in inputs.items()) and not any(
        orphans(inputs, fixture)
    )


def orphans(inputs: dict[str, Input], fixture: Fixture) -> Iterator[tuple[str, Row, Link]]:
    for name, source in inputs.items():
        for link in source.links:
            if link.slot:
                keys = [[row.get(c) for c in link.parent_columns] for row in fixture[link.slot]]
                for row in fixture[name]:
                    key = [row.get(column) for column in link.columns]
                    if None not in key and key not in keys:
                        yield name, row, link


@dataclass
class InputReader:
    """Finds the inputs of a bound model."""

    knowledge: Knowledge

    def __post_init__(self) -> None:
        self.lock = threading.Lock()
        """For threads that read models, since what is known of the DAG is shared."""

    @cached_property
    def words(self) -> dict[str, list[str]]:
        return vocabulary(self.knowledge.project)

    @cached_property
    def _joins(self) -> list[DeclaredJoin]:
        return [join for join in self.knowledge.joins if join.source != "semantic model"]

    def read(
        self, bound: BoundModel, beside: dict[str, list[Node]] | None = None
    ) -> dict[str, Input]:
        """Raises NotUnderstood, also where invented rows could bring a real value to light.

        Foreign keys may also lead to the parents `beside` its own, which another version reads.
        """
        bound.require_closed()
        compiler = self.knowledge.compiler
        fetched = compiler.reads(bound.node.id) and self.knowledge.fetched(bound.node)
        if fetched and any(
            leaf.name in fetched for leaf in leaves(parse(bound.text, bound.dialect))
        ):
            raise NotUnderstood("its SQL holds what a macro read from the warehouse")
        parents = (beside or {}) | bound.parents
        slots = {node.id: name for name, nodes in parents.items() for node in nodes}
        hidden = self.knowledge.inherits_fetched(bound.node)
        inputs = {
            name: self.one(nodes, slots, bound.node if hidden else None)
            for name, nodes in bound.parents.items()
        }
        # To partition by a table's id is to say that it repeats.
        for node in bound.query.find_all(exp.Window, exp.Distinct):
            keys = node.args.get("partition_by") or (node.args.get("on") or exp.Tuple()).expressions
            roots = [root for key in keys for root in bound.origins.copies(key)]
            for name in {name for name, _ in roots} & inputs.keys():
                source, select = inputs[name], node.parent_select
                alone = select and {t for t, _ in bound.origins.roots(select)} == {name}
                if alone and source.facts.is_key(column for _, column in roots):
                    inputs[name] = replace(source, facts=source.known.declared)
        return inputs

    def as_tested(self, source: Input) -> Input:
        """The input with no more rules than its own tests give it."""
        declared = self.knowledge.declared(source.nodes[0])
        return replace(source, known=Known(declared, declared), facts=declared)

    def one(self, nodes: list[Node], slots: dict[str, str], reader: Node | None = None) -> Input:
        """With `reader`, only the columns that someone wrote, as a value may have named others."""
        knowledge, node = self.knowledge, nodes[0]
        types = knowledge.types(node)
        if reader:
            texts = [reader.raw_code, node.raw_code, *reader.columns]
            words = set(WORD.findall(" ".join([*texts, *node.columns]).lower()))
            hidden = {n for n in types if not words.issuperset(WORD.findall(n.lower()))}
        cells = {
            stored_name(name, knowledge.dialect): self._cell(name, kind)
            for name, kind in types.items()
        }
        if reader:  # they stay null, and so are never shown
            cells |= {
                k: Cell(c.name, c.type, "hidden") for k, c in cells.items() if c.name in hidden
            }
        known = knowledge.of(node)
        return Input(nodes, cells, known, known.presumed, list(self.links(node, slots)))

    def _cell(self, name: str, kind: str) -> Cell:
        reading = self.knowledge.reading
        family = "json" if re.fullmatch("(?i)jsonb?", kind) else reading.family(kind)
        # An enum's labels are values, and Snowflake's driver calls every exact number FIXED.
        if family == "enum" or (family == "string" and "(" in kind):
            return Cell(name, reading.sql.text_type, "string")
        return Cell(name, "number(38, 4)" if kind == "FIXED" else kind, family)

    def links(self, node: Node, slots: dict[str, str]) -> Iterator[Link]:
        knowledge = self.knowledge
        own = {each.id for each in knowledge.same(node)}
        for join in self._joins:
            if join.child in own and (parent := knowledge.project.nodes.get(join.parent)):
                columns = knowledge.spelled(node, join.columns)
                keys = knowledge.spelled(parent, join.parent_columns)
                found = (slots[each.id] for each in knowledge.same(parent) if each.id in slots)
                if columns and keys:
                    yield Link(columns, parent, next(found, None), keys)

    def has_fetching_test(self, node: Node) -> bool:
        """Whether a further test of it may hold values that a macro read from the warehouse."""
        tests = (each for each in self.knowledge.tests(node) if each.test_name not in _UNDERSTOOD)
        try:
            return any(self.knowledge.compiler.reads(each.id) for each in tests)
        except CompileError:
            return True

    def other_tests(self, bound: BoundModel) -> tuple[list[str], list[str]]:
        """SQL that gives a row when a further test of the inputs fails, and the tests with none."""
        knowledge, queries, unrun = self.knowledge, [], []
        parents = {name: knowledge.same(nodes[0]) for name, nodes in bound.parents.items()}
        read = {node.id for nodes in parents.values() for node in nodes}
        for name, nodes in parents.items():
            queries += [f"select 1 as n from {name} where not ({c})" for c in checks(nodes[0])]
            for test in knowledge.tests(nodes[0]):
                is_listed = test.test_name == "accepted_values" and knowledge.accepted(test)
                if (test.test_name in _UNDERSTOOD or is_listed) and not test.config.get("where"):
                    continue
                unrun.append(test.id)
                if not read.issuperset(test.parents):
                    continue
                with suppress(CompileError, NotUnderstood):
                    sql = Slots(parents, bound.dialect).put(knowledge.compiler.compile(test.id))
                    BoundModel(test, sql, parents, bound.columns, bound.dialect).require_closed()
                    count = f"select {test.config.get('fail_calc') or 'count(*)'} as n"
                    rows = f"({count} from (\n{bound.runnable(sql)}\n) dex_test) dex_failures"
                    queries.append(f"select n from {rows} where n <> 0")
                    unrun.pop()
        return list(dict.fromkeys(queries)), sorted(set(unrun))
