"""Breed fixtures whose rows get far into a model."""

from random import Random

from sqlglot import exp

from dbt_dex.witness.inputs import Fixture
from dbt_dex.witness.invent import Inventor, Style
from dbt_dex.witness.runner import FixtureRunner

GENERATIONS = 6
ENOUGH = 0.3
"""Breeding ends once this share of the fixtures gives rows in every CTE."""


class Breeder:
    """Makes pools of fixtures, each from the fixtures that got furthest so far."""

    def __init__(self, runner: FixtureRunner, inventor: Inventor, rng: Random) -> None:
        self._runner, self._inventor, self._rng = runner, inventor, rng
        self.size = 96 if runner.is_wide else 24
        query, dialect = runner.bound.query, runner.bound.dialect
        main = query.copy()
        main.set("with_", None)
        filtering = [cte for cte in query.ctes if cte.find(exp.Where, exp.Join, exp.Having)]
        sources = [cte.args["alias"].this.sql(dialect) for cte in filtering]
        sources.append(f"({main.sql(dialect, copy=False)})")
        rows = " union all ".join(
            f"select {n} as n from {source} dex_rows" for n, source in enumerate(sources)
        )
        start = query.args["with_"].sql(dialect) if query.ctes else ""
        self._reach = runner.bound.runnable(f"{start} select distinct n from ({rows}) dex_reached")
        self._goal, self._best = len(sources), list[Fixture]()

    def pool(self, style: Style, parents: list[Fixture] | None = None) -> list[Fixture]:
        """Later pools start from the best of the earlier ones, or from `parents`."""
        fixtures = self._generation(style, parents or self._best)
        for _ in range(0 if self._best else GENERATIONS):
            reached = [
                {row[0] for row in each.rows} if each else set()
                for each in self._runner.run(self._reach, fixtures)
            ]
            most = max(map(len, reached))
            # The first to reach each CTE is kept too, as two branches may exclude each other.
            firsts = {n: place for place, each in reversed(list(enumerate(reached))) for n in each}
            best = [place for place, each in enumerate(reached) if len(each) == most]
            self._best = [fixtures[n] for n in dict.fromkeys([*firsts.values(), *best[:24]])]
            if most == self._goal and len(best) >= ENOUGH * self.size:
                break
            fixtures = self._best + self._generation(style, self._best)[len(self._best) :]
        return fixtures

    def _generation(self, style: Style, parents: list[Fixture]) -> list[Fixture]:
        inventor, rng = self._inventor, self._rng
        return [
            inventor.varied(rng, rng.choice(parents), style)
            if parents and number % 3
            else inventor.fixture(rng, style)
            for number in range(self.size)
        ]
