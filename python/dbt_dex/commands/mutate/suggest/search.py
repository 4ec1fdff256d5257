"""Search invented fixtures for those that tell a model from its mutants, and shrink them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from sqlglot import exp

from dbt_dex.analysis.fixtures.bench import Bench, Output
from dbt_dex.analysis.fixtures.inputs import Fixture
from dbt_dex.analysis.fixtures.invent import Inventor, Style
from dbt_dex.analysis.fixtures.pool import Breeder
from dbt_dex.analysis.fixtures.shrink import shrunk, size
from dbt_dex.commands.mutate.subject import Mutant
from dbt_dex.commands.mutate.suggest.steady import Expected, Steady
from dbt_dex.sql.trail import Root, outputs

MOST_EXPECTED = 12
_SUBTLE = ("join_type", "boundary", "join_condition_dropped", "window_partition", "coalesce_dropped")
_GROSS = ("predicate_negated", "and_or_swapped", "wrong_constant", "wrong_column", "date_unit")
"""Tests for the subtle defects come first, since they kill the gross ones beside them."""


@dataclass(frozen=True)
class Case:
    mutant: Mutant
    """The one that it is written for."""
    fixture: Fixture
    expected: Output
    columns: list[str]
    kills: list[Mutant] = field(default_factory=list)


class Search:
    def __init__(self, bench: Bench, inventor: Inventor, mutants: dict[Mutant, str]) -> None:
        self._bench, self._inventor, self._mutants = bench, inventor, mutants
        self._steady, self._label = Steady(bench), _label(bench)
        self.had_rows = False
        """Whether the model gave rows on any fixture that a test could expect."""

    def run(
        self, rng: Random, patience: int, cases: list[Case], accept: Callable[[Case], bool]
    ) -> None:
        """Adds to `cases`, until `patience` fixtures in a row kill nothing."""
        breeder, idle, fruitful = Breeder(self._bench, self._inventor, rng), 0, list[Fixture]()
        roots = [(name, c) for name, columns in self._inventor.columns.items() for c in columns]
        alive, rounds = sorted(self._mutants, key=_subtlety), 0
        while alive and idle < patience:
            style = Style(roots if rounds % 2 else (), (1, 4 + rounds % 3), on_grid=rounds % 4 > 1)
            pool = breeder.pool(
                style, fruitful[-40:] if rounds % 3 else None, self._bench.is_wide * 96
            )
            pairs = sorted(zip(pool, self._steady.of(pool), strict=True), key=lambda p: size(p[0]))
            usable = [(fixture, expected) for fixture, expected in pairs if expected]
            self.had_rows |= bool(usable)
            left = [each for each in alive if not self._kill(each, usable, cases, accept, fruitful)]
            idle = 0 if len(left) < len(alive) else idle + breeder.size // 2
            alive, rounds = left, rounds + 1

    def _kill(
        self,
        mutant: Mutant,
        usable: list[tuple[Fixture, Expected]],
        cases: list[Case],
        accept: Callable[[Case], bool],
        fruitful: list[Fixture],
    ) -> bool:
        """By a test that is already written, or else by a new one."""
        if not usable:
            return False
        fixtures = [each.fixture for each in cases] + [fixture for fixture, _ in usable]
        found = self._bench.run(self._mutants[mutant], fixtures)
        for case, rows in zip(cases, found, strict=False):
            if rows and case.expected.differs(rows, case.columns):
                case.kills.append(mutant)
                return True
        pairs = zip(usable, found[len(cases) :], strict=True)
        hits = [fixture for (fixture, expected), rows in pairs if _differs(expected, rows)]
        fruitful += hits[:3] * (len(hits) < len(usable) / 4)
        for fixture in hits[:2]:
            if (new := self._case(mutant, fixture)) and accept(new):
                cases.append(new)
                return True
        return False

    def _case(self, mutant: Mutant, fixture: Fixture) -> Case | None:
        """Expect the column that says which row is meant, and the fewest that show the defect."""
        bench, sql, (label, root) = self._bench, self._mutants[mutant], self._label

        def holds(fixtures: list[Fixture]) -> list[bool]:
            pairs = zip(self._steady.of(fixtures), bench.run(sql, fixtures), strict=True)
            return [_differs(expected, rows) for expected, rows in pairs]

        fixture = shrunk(fixture, bench.inputs, holds, [root] if root else [], bench.is_wide)
        [expected], other = self._steady.of([fixture], strict=True), bench.alone(sql, fixture)
        if not (expected and other and _differs(expected, other)):
            return None
        rows, steady = expected
        filled = [name for name in steady if set(rows.bag([name])) - {(None,), ("",)}]
        first = [name for name in filled if name.lower() == label] or filled[:1]
        alias = mutant.defect.node.find_ancestor(exp.Alias)
        own = [name for name in steady if alias and name.lower() == alias.alias.lower()]
        single = ([*first, name] for name in [*own, *filled, *steady])
        choices = [first] * (len(rows.rows) != len(other.rows))
        columns = next(
            (each for each in (*choices, *single) if each and rows.differs(other, each)), steady
        )
        for name in reversed(steady if columns is steady else []):
            fewer = [each for each in columns if each != name]
            columns = fewer if name not in first and rows.differs(other, fewer) else columns
        is_short = len(rows.rows) <= MOST_EXPECTED
        return (
            Case(mutant, fixture, rows, list(dict.fromkeys(columns)), [mutant])
            if is_short
            else None
        )


def _differs(expected: Expected | None, rows: Output | None) -> bool:
    return bool(expected and rows and expected.rows.differs(rows, expected.columns))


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
