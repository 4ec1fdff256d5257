"""Search invented fixtures for those that tell a model from its mutants, and shrink them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from random import Random
from typing import Any
from uuid import UUID

from dbt_dex.commands.mutate.subject import Mutant
from dbt_dex.commands.mutate.suggest.inputs import Fixture, Input, Row, over_fixtures
from dbt_dex.commands.mutate.suggest.invent import Inventor
from dbt_dex.core.errors import QueryError
from dbt_dex.core.lab import Lab
from dbt_dex.profiler.calls import Sql

WINDOW = 6
"""Fixtures that are compared before the one that kills most is taken."""
_SCALARS = (str, int, float, Decimal, date, time, UUID, type(None))


@dataclass(frozen=True)
class Case:
    fixture: Fixture
    expected: list[Row]
    kills: list[Mutant]


class Search:
    def __init__(self, sql: Sql, lab: Lab, inputs: list[Input], mutants: list[Mutant]) -> None:
        self.sql, self.lab, self.inputs = sql, lab, inputs
        model, dialect = mutants[0].variant.sql, mutants[0].variant.dialect
        self.model = over_fixtures(model, inputs, dialect)
        self.shaken = over_fixtures(model, inputs, dialect, shaken=True)
        self.mutants = {
            m: over_fixtures(m.variant.mutated(m.defect), inputs, dialect) for m in mutants
        }

    def cases(self, inventor: Inventor, rng: Random, patience: int) -> Iterator[Case]:
        """Ends after `patience` fixtures in a row kill nothing: a count, so that runs repeat."""
        alive, idle = list(self.mutants), 0
        while alive and idle < patience:
            fixtures = [inventor.fixture(rng) for _ in range(WINDOW)]
            fixture, kills = max(
                ((f, list(self._kills(f, alive))) for f in fixtures), key=lambda x: len(x[1])
            )
            idle = 0 if kills else idle + WINDOW
            if kills:
                alive = [mutant for mutant in alive if mutant not in kills]
                yield self._case(self._shrunk(fixture, kills), kills)

    def _run(self, sql: str, fixture: Fixture) -> list[Row] | None:
        tables = zip(self.inputs, fixture, strict=True)
        over = {f"dex_input_{n}": each.sql(self.sql, rows) for n, (each, rows) in enumerate(tables)}
        try:
            return self.lab.evaluate(sql, over)
        except (QueryError, TimeoutError):
            return None

    def _expected(self, fixture: Fixture) -> tuple[list[Row], list[str]] | None:
        """The model's rows, and its columns that depend on no clock, chance or order of rows."""
        rows = self._run(self.model, fixture)
        if not rows or len(rows) > 12:
            return None
        others = [self._run(self.model, [each[::-1] for each in fixture]) or []]
        others += [self._run(self.shaken, fixture) or []] if self.shaken != self.model else []
        columns = [
            name
            for name in rows[0]
            if all(isinstance(row[name], _SCALARS) and "{" not in str(row[name]) for row in rows)
            and not any(_differ(rows, other, [name]) for other in others)
        ]
        stable = columns and not any(_differ(rows, other, columns) for other in others)
        return (rows, columns) if stable else None

    def _kills(
        self, fixture: Fixture, mutants: list[Mutant], all_or_none: bool = False
    ) -> Iterator[Mutant]:
        if expected := self._expected(fixture):
            for mutant in mutants:
                found = self._run(self.mutants[mutant], fixture)
                if found is not None and _differ(expected[0], found, expected[1]):
                    yield mutant
                elif all_or_none:
                    return

    def _shrunk(self, fixture: Fixture, kills: list[Mutant]) -> Fixture:
        def attempt(place: int, rows: list[Row]) -> bool:
            smaller = [*fixture[:place], rows, *fixture[place + 1 :]]
            if works := list(self._kills(smaller, kills, all_or_none=True)) == kills:
                fixture[:] = smaller
            return works

        def without(place: int, names: list[str]) -> None:
            rows = [{n: v for n, v in row.items() if n not in names} for row in fixture[place]]
            if names and not attempt(place, rows) and len(names) > 1:
                without(place, names[: len(names) // 2])
                without(place, names[len(names) // 2 :])

        for place, source in enumerate(self.inputs):
            if fixture[place] and not attempt(place, []):
                for number in reversed(range(len(fixture[place]))):
                    attempt(place, fixture[place][:number] + fixture[place][number + 1 :])
                used = [n for n in source.types if any(n in row for row in fixture[place])]
                without(place, [name for name in used if name not in source.required])
        return fixture

    def _case(self, fixture: Fixture, kills: list[Mutant]) -> Case:
        """Expect the first column, which says which row is meant, and the fewest that kill."""
        rows, columns = self._expected(fixture) or ([], [])
        results = [self._run(self.mutants[mutant], fixture) or [] for mutant in kills]
        for name in columns[:0:-1]:
            fewer = [each for each in columns if each != name]
            if all(_differ(rows, found, fewer) for found in results):
                columns = fewer
        expected = [{name: _plain(row[name]) for name in columns} for row in rows]
        return Case(fixture, sorted(expected, key=repr), kills)


def _differ(one: list[Row], other: list[Row], columns: list[str]) -> bool:
    def bag(rows: list[Row]) -> Counter[object]:
        return Counter(tuple(repr(_plain(row.get(name))) for name in columns) for row in rows)

    return bag(one) != bag(other)


def _plain(value: Any) -> Any:
    """A value as YAML holds it without loss, and alike for any type of number."""
    if isinstance(value, float | Decimal):
        number = Decimal(str(value))
        whole = number.is_finite() and number == number.to_integral_value()
        return int(number) if whole else format(number, "f").rstrip("0")
    return value if isinstance(value, str | int | type(None)) else str(value)
