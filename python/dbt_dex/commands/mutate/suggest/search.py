"""Search invented fixtures for those that tell a model from its mutants, and shrink them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from random import Random
from typing import Any
from uuid import UUID

from sqlglot import exp

from dbt_dex.analysis.fixtures.bench import Bench, Output
from dbt_dex.analysis.fixtures.inputs import Fixture
from dbt_dex.analysis.fixtures.invent import Inventor, Style
from dbt_dex.analysis.fixtures.pool import Breeder
from dbt_dex.analysis.fixtures.shrink import shrunk, size
from dbt_dex.commands.mutate.subject import Mutant

MOST_EXPECTED = 12
_SCALARS = (str, int, float, Decimal, date, time, UUID, type(None))
_CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentDatetime, exp.Localtimestamp)
Expected = tuple[Output, list[str]] | None
"""The model's rows, and its columns that depend on no clock, chance or order of rows."""


@dataclass(frozen=True)
class Case:
    fixture: Fixture
    expected: list[dict[str, Any]]
    kills: list[Mutant]


class Search:
    def __init__(self, bench: Bench, inventor: Inventor, mutants: dict[Mutant, str]) -> None:
        self.bench, self.inventor, self.mutants = bench, inventor, mutants
        self.model = bench.over.runnable(bench.over.text)
        self.shaken = _shaken(bench)

    def cases(self, rng: Random, patience: int) -> Iterator[Case]:
        """Ends after `patience` fixtures in a row kill nothing: a count, so that runs repeat."""
        breeder, alive, idle = Breeder(self.bench, self.inventor, rng), list(self.mutants), 0
        roots = [(name, c) for name, columns in self.inventor.columns.items() for c in columns]
        while alive and idle < patience:
            pool = breeder.pool(Style(nullable=roots if rng.random() < 0.5 else ()))
            expected = self._expected(pool)
            killers = {mutant: self._kills(mutant, pool, expected) for mutant in alive}
            idle = 0 if any(map(any, killers.values())) else idle + len(pool) // 4
            for mutant in [each for each in alive if any(killers[each])]:
                if mutant in alive:
                    hits = (f for f, kills in zip(pool, killers[mutant], strict=True) if kills)
                    case = self._case(mutant, min(hits, key=size), alive)
                    alive = [
                        each for each in alive if each is not mutant and each not in case.kills
                    ]
                    yield from [case] * bool(case.kills)

    def _expected(self, fixtures: list[Fixture]) -> list[Expected]:
        backwards = [{name: rows[::-1] for name, rows in each.items()} for each in fixtures]
        runs = [self.bench.run(self.model, fixtures)]
        runs += [self.bench.run(self.shaken, fixtures)] if self.shaken else []
        runs.append(self.bench.run(self.model, backwards))
        return [_steady(*outputs) for outputs in zip(*runs, strict=True)]

    def _kills(
        self, mutant: Mutant, fixtures: list[Fixture], expected: list[Expected]
    ) -> list[bool]:
        found = self.bench.run(self.mutants[mutant], fixtures)
        return [
            bool(e and f and e[0].differs(f, e[1])) for e, f in zip(expected, found, strict=True)
        ]

    def _case(self, mutant: Mutant, fixture: Fixture, alive: list[Mutant]) -> Case:
        """Expect the first column, which says which row is meant, and the fewest that kill."""

        def holds(fixtures: list[Fixture]) -> list[bool]:
            return self._kills(mutant, fixtures, self._expected(fixtures))

        fixture = shrunk(fixture, self.bench.inputs, holds, (), self.bench.is_wide)
        if not (expected := self._expected([fixture])[0]):
            return Case(fixture, [], [])
        rows, columns = expected
        near = (each for each in alive if each.record["line"] == mutant.record["line"])
        found = ((each, self.bench.alone(self.mutants[each], fixture)) for each in near)
        results = {
            each: output for each, output in found if output and rows.differs(output, columns)
        }
        for name in columns[:0:-1]:
            fewer = [each for each in columns if each != name]
            if all(rows.differs(output, fewer) for output in results.values()):
                columns = fewer
        return Case(fixture, rows.records(columns), list(results))


def _steady(rows: Output | None, *others: Output | None) -> Expected:
    runs = [each for each in others if each]
    if not rows or not 0 < len(rows.rows) <= MOST_EXPECTED or len(runs) < len(others):
        return None
    varying = [each for each in runs if rows.differs(each)]
    columns = [
        name
        for place, name in enumerate(rows.names)
        if all(isinstance(row[place], _SCALARS) and "{" not in str(row[place]) for row in rows.rows)
        and not any(rows.differs(each, [name]) for each in varying)
    ]
    return (
        (rows, columns) if columns and not any(rows.differs(e, columns) for e in varying) else None
    )


def _shaken(bench: Bench) -> str | None:
    """The SQL with its clock years ahead, and one row number for rows that tie."""
    query = bench.over.query.copy()
    for node in list(query.find_all(*_CLOCKS, exp.Anonymous, exp.RowNumber)):
        if isinstance(node, exp.RowNumber):
            if node.parent and node.parent.find(exp.Column):
                node.replace(exp.Rank())
        elif isinstance(node, _CLOCKS) or node.name.lower() in (
            "now",
            "getdate",
            "sysdate",
            "today",
        ):
            kind = "date" if isinstance(node, exp.CurrentDate) else "timestamp"
            moment = "2061-07-19" if kind == "date" else "2061-07-19 13:17:23"
            node.replace(exp.cast(exp.Literal.string(moment), kind))
    return None if query == bench.over.query else query.sql(bench.over.dialect, copy=False)
