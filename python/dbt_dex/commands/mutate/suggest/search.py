"""Search invented fixtures for those that tell a model from its mutants, and shrink them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from sqlglot import exp

from dbt_dex.analysis.fixtures.bench import Bench, Output
from dbt_dex.analysis.fixtures.inputs import Fixture
from dbt_dex.analysis.fixtures.invent import Inventor, Style
from dbt_dex.analysis.fixtures.pool import Breeder
from dbt_dex.analysis.fixtures.shrink import shrinking, size
from dbt_dex.commands.mutate.subject import Mutant
from dbt_dex.commands.mutate.suggest.oracle import Oracle
from dbt_dex.commands.mutate.suggest.steady import Expected, differs
from dbt_dex.sql.trail import Root, outputs

MOST_EXPECTED = 12
TRIES = 3
"""Fixtures that are shrunk for one mutant before it is given up."""
_SUBTLE = ("join_type", "boundary", "join_condition_dropped", "window_partition")
_GROSS = ("predicate_negated", "and_or_swapped", "wrong_constant", "wrong_column", "date_unit")
"""Tests for the subtle defects come first, since they kill the gross ones beside them."""


@dataclass(frozen=True)
class Case:
    mutant: Mutant
    """The one that it is written for."""
    fixture: Fixture
    expected: Output
    columns: list[str]
    kills: list[Mutant]


class Search:
    def __init__(self, bench: Bench, oracle: Oracle, mutants: list[Mutant]) -> None:
        self._bench, self._oracle, self._label = bench, oracle, _label(bench)
        self._hits: dict[Mutant, list[Fixture]] = {m: [] for m in sorted(mutants, key=_subtlety)}
        self._fruitful: list[Fixture] = []
        self.had_rows = False
        """Whether the model gave rows on any fixture that a test could expect."""

    def explore(self, inventor: Inventor, rng: Random, patience: int) -> None:
        """Until `patience` fixtures in a row tell no further mutant from the model."""
        breeder, idle, rounds = Breeder(self._bench, inventor, rng), 0, 0
        roots = [(name, column) for name, columns in inventor.columns.items() for column in columns]
        while (alive := [m for m, hits in self._hits.items() if not hits]) and idle < patience:
            style = Style(roots if rounds % 2 else (), (1, 4 + rounds % 3), on_grid=rounds % 4 > 1)
            parents = self._fruitful[-60:] if rounds % 3 != 2 else None
            pool = breeder.pool(style, parents, rounds > 0 and self._bench.is_wide)
            usable = sorted(self._oracle.usable(pool), key=partial(_oddness, inventor))
            told = iter(self._oracle.tell([(m, fixture) for m in alive for fixture in usable]))
            for mutant in alive:
                found = [fixture for fixture in usable if next(told)]
                self._hits[mutant] = found[:TRIES]
                # What few fixtures can show lies deep in the model, and so may its neighbours.
                self._fruitful += found[:2] * (len(found) < len(usable) / 4)
            self.had_rows |= bool(usable)
            idle = 0 if any(self._hits[each] for each in alive) else idle + len(pool)
            rounds += 1

    def cases(self, accept: Callable[[Case], bool]) -> list[Case]:
        """In waves of one mutant to a line, since its test may well kill the others there."""
        cases: list[Case] = []
        while waiting := [mutant for mutant, hits in self._hits.items() if hits]:
            firsts = {mutant.record["line"]: mutant for mutant in reversed(waiting)}
            wave = [mutant for mutant in waiting if mutant in firsts.values()]
            fixtures = self._shrunk(wave)
            new: list[Case] = []
            expectations = self._oracle.steady.of(fixtures, strict=True)
            for mutant, fixture, expected in zip(wave, fixtures, expectations, strict=True):
                case = expected and self._case(mutant, fixture, expected)
                if case and (twin := next((c for c in new if _alike(c, case)), None)):
                    twin.kills.append(mutant)
                elif case and accept(case):
                    new.append(case)
                else:
                    continue
                del self._hits[mutant]
            self._credit(new)
            cases += new
        return cases

    def _shrunk(self, wave: list[Mutant]) -> list[Fixture]:
        """All at the same pace, so that each step is one question."""
        inputs, is_wide = self._bench.inputs, self._bench.is_wide
        steps = {m: shrinking(self._hits[m].pop(0), inputs, self._kept(m), is_wide) for m in wave}
        offers, small = {mutant: next(step) for mutant, step in steps.items()}, {}
        while offers:
            told = iter(self._oracle.tell([(m, f) for m, each in offers.items() for f in each]))
            for mutant, fixtures in list(offers.items()):
                try:
                    offers[mutant] = steps[mutant].send([next(told) for _ in fixtures])
                except StopIteration as end:
                    small[mutant] = end.value
                    del offers[mutant]
        return [small[mutant] for mutant in wave]

    def _kept(self, mutant: Mutant) -> set[Root]:
        """The id, and all that the expression with the defect reads, so that it has real work."""
        node = self._oracle.node(mutant)
        while not isinstance(node.parent, exp.Query | exp.Where | exp.Join | exp.And | None):
            node = node.parent
        starts = {each.this.meta.get("start") for each in node.find_all(exp.Column)} - {None}
        over, label = self._bench.over, self._label[1]
        read = (c for c in over.query.find_all(exp.Column) if c.this.meta.get("start") in starts)
        roots = (
            set() if isinstance(node, exp.Query) else {r for c in read for r in over.trail.roots(c)}
        )
        return roots | ({label} if label else set())

    def _credit(self, cases: list[Case]) -> None:
        """Take off the list the mutants that these tests kill too."""
        asks = [(mutant, case.fixture) for mutant in self._hits for case in cases]
        told = iter(self._oracle.tell(asks, {id(case.fixture): case.columns for case in cases}))
        for mutant in list(self._hits):
            likely = [case for case in cases if next(told)]
            likely.sort(
                key=lambda case: abs(
                    (case.mutant.record["line"] or 0) - (mutant.record["line"] or 0)
                )
            )
            sql, bench = self._oracle.sql(mutant) if likely else "", self._bench
            likely = likely[: 1 if self._oracle.is_exact(mutant) else None]
            found = (
                [bench.alone(sql, likely[0].fixture)]
                if len(likely) == 1
                else bench.run(sql, [c.fixture for c in likely])
            )
            for case, rows in zip(likely, found, strict=True):
                if rows and case.expected.differs(rows, case.columns):
                    case.kills.append(mutant)
                    del self._hits[mutant]
                    break

    def _case(self, mutant: Mutant, fixture: Fixture, expected: Expected) -> Case | None:
        """Expect the column that says which row is meant, and the fewest that show the defect."""
        (rows, steady), other = expected, self._bench.alone(self._oracle.sql(mutant), fixture)
        if not other or not differs(expected, other) or len(rows.rows) > MOST_EXPECTED:
            return None
        filled = [name for name in steady if set(rows.bag([name])) - {(None,), ("",)}]
        first = [name for name in filled if name.lower() == self._label[0]] or filled[:1]
        alias = mutant.defect.node.find_ancestor(exp.Alias)
        own = [name for name in steady if alias and name.lower() == alias.alias.lower()]
        choices = [[*first, name] for name in [*own, *filled, *steady]]
        choices = [[*first, *own]] * (len(rows.rows) != len(other.rows)) + choices
        columns = next((each for each in choices if each and rows.differs(other, each)), steady)
        for name in reversed(steady if columns is steady else []):
            fewer = [each for each in columns if each != name]
            columns = fewer if name not in first and rows.differs(other, fewer) else columns
        return Case(mutant, fixture, rows, list(dict.fromkeys(columns)), [mutant])


def _oddness(inventor: Inventor, fixture: Fixture) -> tuple[bool, int, int]:
    """A defect that values can show is not shown by nulls."""
    rows = ((name, row) for name, each in fixture.items() for row in each)
    return any(len(row) < len(inventor.columns[name]) for name, row in rows), *size(fixture)


def _alike(one: Case, other: Case) -> bool:
    return one.fixture == other.fixture and set(other.columns) <= set(one.columns)


def _subtlety(mutant: Mutant) -> int:
    name = mutant.defect.operator.name
    return _SUBTLE.index(name) if name in _SUBTLE else len(_SUBTLE) + (name in _GROSS)


def _label(bench: Bench) -> tuple[str, Root | None]:
    """The first id among the model's columns, and the input's column that it copies."""
    query = bench.over.query
    for name in query.named_selects:
        roots = [root for value in outputs(query, name) for root in bench.over.trail.copies(value)]
        if roots and re.search(r"(?i)(^|_)(id|key)$", name):
            return name.lower(), roots[0]
    return "", None
