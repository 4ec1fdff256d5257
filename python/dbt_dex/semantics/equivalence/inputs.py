"""The tables that two queries read, and what their tests say as conditions that always hold.

A `unique` test on `id` says that no two rows exist that differ and have equal ids.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from dbt_dex.semantics.equivalence.bags import exists
from dbt_dex.semantics.equivalence.datatypes import BOOLEAN, WHOLE, ValueType, signature
from dbt_dex.semantics.equivalence.opaque import NamedRows
from dbt_dex.semantics.equivalence.operators import Operators
from dbt_dex.semantics.equivalence.values import (
    FALSE,
    Bag,
    Value,
    all_of,
    all_same,
    any_of,
    holds,
    is_null,
    is_present,
    negated,
    number,
    same,
    variable,
)
from dbt_dex.semantics.facts import ROW, Dependency, Evidence, Facts, Passes, assumes


@dataclass(frozen=True)
class Table:
    """What is known of one input."""

    types: Mapping[str, str]
    """The warehouse's type of each column, by its name in a bound query."""
    facts: Facts = field(default_factory=Facts)
    relation: str = ""
    """What a foreign key calls it."""


class Axiom(NamedTuple):
    """A condition that holds if these tests pass. It is of use where all `columns` are read."""

    condition: Value
    tests: frozenset[str]
    columns: frozenset[tuple[str, str]]


class Inputs:
    """The input tables, by slot."""

    def __init__(self, tables: Mapping[str, Table], operators: Operators) -> None:
        self.tables, self._operators = tables, operators
        self._axioms: dict[str, list[Axiom]] = {}

    def rows(self, slot: str) -> NamedRows:
        row, columns = variable(ValueType(slot, "row")), self._types[slot]
        outputs = tuple(Value("column", kind, [row], name) for name, kind in columns.items())
        return NamedRows(tuple(columns), Bag((row,), is_present(row), outputs))

    @cached_property
    def _types(self) -> dict[str, dict[str, ValueType]]:
        def of(slot: str, name: str, text: str) -> ValueType:
            is_known = text and text.lower() not in ("unknown", "user-defined", "array")
            return self._operators.types.named(text) if is_known else signature("loose", slot, name)

        return {
            slot: {name: of(slot, name, text) for name, text in table.types.items()}
            for slot, table in self.tables.items()
        }

    def axioms(self, slot: str) -> list[Axiom]:
        if slot not in self._axioms:
            self._axioms[slot] = list(self._axioms_of(slot))
        return self._axioms[slot]

    def _axioms_of(self, slot: str) -> Iterator[Axiom]:
        facts, rows = self.tables[slot].facts.proven(), self.rows(slot)
        columns = rows.columns()

        def never(bag: Bag, evidence: Evidence, *read: Value) -> Axiom:
            needed = frozenset((each.args[0].type.name, str(each.detail)) for each in read)
            return Axiom(negated(exists(bag)), frozenset(assumes(evidence)), needed)

        for name, column in columns.items():
            if name in facts.not_null:
                yield never(rows.bag.where(is_null(column)), facts.not_null[name], column)
            if name in facts.values and (listed := _constants(facts.values[name].values, column)):
                is_other = negated(any_of([is_null(column), *(same(column, v) for v in listed)]))
                yield never(rows.bag.where(is_other), facts.values[name].evidence, column)
        others = self.rows(slot)
        pairs = rows.bag.times(others.bag)
        twins = {name: (columns[name], each) for name, each in others.columns().items()}
        for rule in facts.ordered:
            given = [twins[name][0] for name in _names(rule) if name in twins]
            agree = pairs.where(*(self._agree(each, twins) for each in sorted(rule.given, key=str)))
            if ROW in rule.fixed:
                yield never(agree.where(negated(same(*pairs.variables))), rule.evidence, *given)
                continue
            for name in sorted(twins.keys() & rule.fixed, key=str):
                differ = agree.where(negated(same(*twins[str(name)])))
                yield never(differ, rule.evidence, *given, columns[str(name)])
        for key in facts.foreign_keys:
            for parent_slot in (s for s, t in self.tables.items() if t.relation == key.parent):
                parent = self.rows(parent_slot)
                mine = [columns[name] for name in key.columns if name in columns]
                theirs = [parent.columns()[n] for n in key.parent_columns if n in parent.names]
                if len(mine) == len(theirs) == len(key.columns):
                    sides = zip(mine, theirs, strict=True)
                    match = all_of(self._operators.compare("equal", *each) for each in sides)
                    is_orphan = negated(exists(parent.bag.where(match)))
                    orphans = rows.bag.where(*map(is_present, mine), is_orphan)
                    yield never(orphans, key.evidence, *mine, *theirs)

    def _agree(self, term: object, twins: Mapping[str, tuple[Value, Value]]) -> Value:
        """Whether two rows agree on a term. On one that is no column, they never provably do."""
        name = term.term if isinstance(term, Passes) else term
        if not isinstance(name, str) or name not in twins:
            return FALSE
        pair = twins[name]
        if not isinstance(term, Passes):
            return all_same(*([self._operators.sortable(each)] for each in pair))
        if term.test == "not null":
            return all_of(map(is_present, pair))
        if term.test == "true":
            return all_of(map(holds, pair)) if pair[0].type == BOOLEAN else FALSE
        return all_of(self._operators.compare("at most", each, number(1, WHOLE)) for each in pair)


def _names(rule: Dependency) -> list[str]:
    return [each for each in rule.given if isinstance(each, str)]


def _constants(values: list[str], column: Value) -> list[Value]:
    if column.type.kind == "text":
        return [Value("constant", column.type, detail=each) for each in values]
    if column.type.kind == "whole" and all(re.fullmatch(r"-?[0-9]+", each) for each in values):
        return [number(int(each), column.type) for each in values]
    return []
