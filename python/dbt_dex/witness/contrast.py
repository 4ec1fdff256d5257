"""Say whether two versions of a model give other rows, by more than ties, chance or rounding."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from itertools import product
from random import Random

from sqlglot import exp

from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.determinism import may_vary
from dbt_dex.witness.inputs import Fixture
from dbt_dex.witness.runner import FixtureRunner, Output, backwards, plain
from dbt_dex.witness.ties import with_ties_broken

SHUFFLES = 12
TOLERANCE = 1e-6
"""Fractions that are this close differ only by rounding, even in a four-byte float."""


class Contrast:
    """Runs both versions in several ways. Only what stays the same within each is compared."""

    def __init__(
        self,
        runner: FixtureRunner,
        versions: Sequence[BoundModel],
        runnable: Callable[[str], str],
        columns: Sequence[str] | None,
    ) -> None:
        self._runner, self._versions, self._runnable = runner, versions, runnable
        self._wanted = None if columns is None else {name.lower() for name in columns}
        self.queries = [runnable(each.text) for each in versions]
        nodes = (node for each in versions for node in each.query.walk())
        self._may_vary = any(may_vary(n) or isinstance(n, exp.TableSample) for n in nodes)
        self._broken = cache(self._with_ties_broken)

    def telling(self, fixtures: list[Fixture], strict: bool = True) -> list[Fixture]:
        """Those on which the versions differ. Unless `strict`, a tie may be the cause."""
        runs = [self._runner.run(sql, fixtures) for sql in self.queries]
        hits = [
            (fixture, [old], [new])
            for fixture, old, new in zip(fixtures, *runs, strict=True)
            if old and new and self._steady([old], [new]) is not None
        ]
        if not (strict and hits and self._may_vary):
            return [fixture for fixture, *_ in hits]
        turned = [backwards(fixture) for fixture, *_ in hits]
        before, after = (self._reruns(side, turned, [0]) for side in (0, 1))
        return [
            fixture
            for n, (fixture, old, new) in enumerate(hits)
            if self._steady([*old, *(r[n] for r in before)], [*new, *(r[n] for r in after)])
            is not None
        ]

    def confirmed(self, fixture: Fixture) -> tuple[Output, Output, list[str]] | None:
        """What the user's engine gives for each version, and the columns that can be trusted."""
        rng, count = Random(0), SHUFFLES if self._runner.is_wide else 2
        orders = [fixture, backwards(fixture)] + [
            {slot: rng.sample(rows, len(rows)) for slot, rows in fixture.items()}
            for _ in range(count)
        ]
        runs = [
            [output for run in self._reruns(side, orders, [0, 1], True) for output in run]
            for side in (0, 1)
        ]
        if (steady := self._steady(*runs)) is None:
            return None
        old = self._runner.warehouse.alone(self.queries[0], fixture)
        new = old and self._runner.warehouse.alone(self.queries[1], fixture)
        return (old, new, steady) if old and new and differ(old, new, steady) else None

    def _with_ties_broken(self, side: int, seed: int, descending: bool) -> str | None:
        bound = self._versions[side]
        query = with_ties_broken(bound.query, seed, descending)
        return self._runnable(query.sql(bound.dialect, copy=False)) if query else None

    def _reruns(
        self, side: int, fixtures: list[Fixture], seeds: list[int], also_plain: bool = False
    ) -> list[list[Output | None]]:
        ways = product(seeds, (False, True)) if self._broken(side, 0, False) else ()
        queries = [sql for way in ways if (sql := self._broken(side, *way))]
        if also_plain or not queries:
            queries.append(self.queries[side])
        return [self._runner.run(sql, fixtures, stay=True) for sql in queries]

    def _steady(
        self, before: Sequence[Output | None], after: Sequence[Output | None]
    ) -> list[str] | None:
        """The columns that all runs of each version agree on, if the versions differ in those.

        With no column left, the number of rows may still differ.
        """
        old, new = (list(filter(None, runs)) for runs in (before, after))
        if len(old) < len(before) or len(new) < len(after):
            return None
        theirs = {name.lower() for name in new[0].names}
        names = [name for name in map(str.lower, old[0].names) if name in theirs]
        names = [name for name in names if self._wanted is None or name in self._wanted]

        def varies(columns: list[str]) -> bool:
            return any(differ(runs[0], each, columns) for runs in (old, new) for each in runs[1:])

        if varies([]) or not differ(old[0], new[0], names):
            return None
        if varies(names):
            candidates, names = names, []
            # Those that differ go first, since two columns may be steady only when apart.
            for name in sorted(candidates, key=lambda each: not differ(old[0], new[0], [each])):
                if not varies([*names, name]):
                    names.append(name)
        return names if differ(old[0], new[0], names) else None


def differ(one: Output, other: Output, columns: Sequence[str]) -> bool:
    """As bags of rows, in columns that are named in lower case."""
    if len(one.rows) != len(other.rows):
        return True
    if one.rows == other.rows and one.names == other.names:
        return False
    mine, theirs = _rows(one, columns), _rows(other, columns)
    for row in mine:
        match = next((each for each in theirs if all(map(_is_close, row, each))), None)
        if match is None:
            return True
        theirs.remove(match)
    return False


def _rows(output: Output, columns: Sequence[str]) -> list[list[object]]:
    places = {name.lower(): place for place, name in enumerate(output.names)}
    return [[row[places[name]] for name in columns if name in places] for row in output.rows]


def _is_close(one: object, other: object) -> bool:
    if one == other:
        return True
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_is_close, one, other))
    numbers = (int, float, Decimal)
    if isinstance(one, numbers) and isinstance(other, numbers):
        is_rounded = not (isinstance(one, int) and isinstance(other, int))
        if is_rounded and math.isclose(one, other, rel_tol=TOLERANCE, abs_tol=TOLERANCE / 10):
            return True
    return plain(one) == plain(other)
