"""Search for the few rows on which a claim about a model comes true.

A claim is a list of checks on what some queries give. That two versions of a model differ is one:

    prover = Prover(runner, reader)
    witness = prover.witness(Claim([prover.differ(prover.sql, other_sql)]))
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache, cached_property
from random import Random
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.semantics.column_origins import Root
from dbt_dex.witness.embedded import embedded
from dbt_dex.witness.inputs import Fixture, InputReader
from dbt_dex.witness.invent import Inventor, Style
from dbt_dex.witness.pool import Breeder
from dbt_dex.witness.runner import FixtureRunner, Output, backwards
from dbt_dex.witness.shrink import TRIES, shrinking, size, smallest
from dbt_dex.witness.spans import overlap_queries
from dbt_dex.witness.stories.retelling import retold
from dbt_dex.witness.stories.steps import StoryStep

POOLS = 3
"""How many pools of fixtures a claim is tried on before it is let go."""


class Check(NamedTuple):
    """Something that is true of what some queries give on a fixture."""

    queries: list[str]
    holds: Callable[..., object]
    """Is given the Output of each query."""
    backwards: bool = False
    """Whether the last query reads each input's rows in reverse."""


@dataclass(eq=False)
class Claim:
    """That there are rows, which the parents' tests allow, on which all these checks hold."""

    checks: list[Check]
    style: Style = field(default_factory=Style)
    correct_sql: str | None = None
    """Gives the right answer, where that is certain."""
    admits: Callable[[Fixture], bool] = lambda _: True
    """Whether rows are likely enough to count as a witness."""
    kept: Collection[Root] = ()
    """The columns that keep their values, however small the fixture gets."""


@dataclass(frozen=True)
class Witness:
    """The rows that prove a claim, and what the model makes of them."""

    fixture: Fixture
    result: Output
    compared: list[Output]
    """What the first check's queries give."""
    correct: Output | None


class Prover:
    """Tries claims about one model. They share its pools of fixtures."""

    def __init__(self, runner: FixtureRunner, reader: InputReader) -> None:
        self.runner, self.reader = runner, reader
        self.sql = runner.bound.runnable(runner.bound.text)
        self.stable: list[str] | None = None
        """The columns of the result that chance does not decide, if it decides any."""
        self.could_run = False
        """Whether the model has given a row on any fixture, without which silence says nothing."""
        self._pools: dict[tuple[str, int], list[Fixture]] = {}
        self._results: dict[tuple[str, int], list[Output | None]] = {}

    @cached_property
    def _searcher(self) -> FixtureRunner:
        """`runner` is on the user's engine, and only confirms what this finds."""
        return embedded(self.runner, self.sql)

    @cached_property
    def _inventor(self) -> Inventor:
        return Inventor(self.reader.knowledge.reading.names, self.runner)

    @cached_property
    def _breeder(self) -> Breeder:
        return Breeder(self._searcher, self._inventor, Random(self.runner.bound.node.id))

    @cached_property
    def parent_tests(self) -> tuple[list[Check], list[str]]:
        """The parents' further tests, and the ids of those that invented rows cannot be put to."""
        bound, used = self.runner.bound, self._inventor.hints.used
        queries, unrun = self.reader.other_tests(bound)
        queries += overlap_queries(self.reader.knowledge, bound, used)
        usable = self._searcher.runnable(queries)
        return [Check([sql], lambda failures: not failures.rows) for sql in usable], unrun

    def differ(self, one: str, other: str, backwards: bool = False) -> Check:
        return Check([one, other], lambda a, b: a.differs(b, self.stable), backwards)

    def witness(self, claim: Claim) -> Witness | None:
        for number in range(POOLS):
            pool = self._pool(claim.style, number)
            hits = list(filter(claim.admits, self._passing(claim.checks, pool)))
            # Fewer rows and more nulls pass more tests, so those are asked after shrinking too.
            allowed = hits and self._passing(self.parent_tests[0], hits)
            checks = claim.checks + self.parent_tests[0] if allowed else claim.checks
            for hit in sorted(allowed or hits, key=self._dullness)[:TRIES]:
                if found := self._confirmed(claim, self._shrunk(claim, checks, hit)):
                    return self._retold(claim, found.fixture) or found
        return None

    def _retold(self, claim: Claim, witness: Fixture) -> Witness | None:
        """The same claim, on rows that the parents' own SQL gives."""

        def showing(fixtures: list[Fixture]) -> list[Fixture]:
            hits = self._passing(claim.checks + self.parent_tests[0], fixtures)
            return sorted(filter(claim.admits, hits), key=self._dullness)

        if self._searcher is self.runner:
            return None
        model = StoryStep(self.runner.bound, self.runner.inputs, self._inventor.hints)
        fixture = retold(self.reader, model, witness, self._kept(claim), showing)
        return self._confirmed(claim, fixture) if fixture else None

    def shows(self, checks: list[Check], fixture: Fixture) -> bool:
        return bool(self._passing(checks, [{slot: fixture[slot] for slot in self.runner.inputs}]))

    def _dullness(self, fixture: Fixture) -> tuple[object, ...]:
        """A zero hides what a total loses or gains, and a null key looks like the cause."""
        rows = [(slot, row) for slot, each in fixture.items() for row in each]
        deciding = self._inventor.hints.deciding
        nulls = {(s, c) for s, c in deciding for slot, row in rows if s == slot and c not in row}
        return any("0" in row.values() for _, row in rows), len(nulls), size(fixture)

    def _pool(self, style: Style, number: int) -> list[Fixture]:
        if (key := (repr(style), number)) not in self._pools:
            pool = self._pools[key] = self._breeder.pool(style)
            results = self._run(self.sql, pool)
            self.could_run |= any(each and each.rows for each in results)
            by_chance = self.runner.bound.query.find(exp.Rand, exp.Uuid, exp.Anonymous)
            if by_chance and self.stable is None:
                self.stable = _alike(results, self._searcher.run(self.sql, pool))
        return self._pools[key]

    def _run(self, sql: str, fixtures: list[Fixture]) -> list[Output | None]:
        """What a query gives on a whole pool is kept for the next claim."""
        if not any(fixtures is pool for pool in self._pools.values()):
            return self._searcher.run(sql, fixtures)
        if (sql, id(fixtures)) not in self._results:
            self._results[sql, id(fixtures)] = self._searcher.run(sql, fixtures)
        return self._results[sql, id(fixtures)]

    def _passing(self, checks: list[Check], fixtures: list[Fixture]) -> list[Fixture]:
        for check in checks:
            *firsts, last = check.queries
            outputs = [self._run(sql, fixtures) for sql in firsts]
            given = list(map(backwards, fixtures)) if check.backwards else fixtures
            rows = zip(fixtures, *outputs, self._run(last, given), strict=True)
            fixtures = [each for each, *found in rows if all(found) and check.holds(*found)]
        return fixtures

    def _shrunk(self, claim: Claim, checks: list[Check], fixture: Fixture) -> Fixture:
        def good(offers: list[Fixture]) -> set[int]:
            passing = set(map(id, self._passing(checks, offers)))
            return {place for place, each in enumerate(offers) if id(each) in passing}

        steps = shrinking(fixture, self.runner.inputs, self._kept(claim), self._searcher.is_wide)
        return smallest(steps, good)

    def _kept(self, claim: Claim) -> set[Root]:
        inputs = self.runner.inputs
        keys = ((s, c) for s, each in inputs.items() for k in each.facts.keys[:1] for c in k)
        return self._inventor.hints.deciding.union(keys, claim.kept)

    def _confirmed(self, claim: Claim, fixture: Fixture) -> Witness | None:
        """On the user's engine, by plain statements over this one fixture."""
        tests = self.parent_tests[0]
        if not self._passing(tests, [fixture]):
            return None

        @cache
        def run(sql: str, is_reversed: bool) -> Output | None:
            return self.runner.alone(sql, backwards(fixture) if is_reversed else fixture)

        outputs = []
        for check in claim.checks:
            *firsts, last = check.queries
            given = [*(run(sql, False) for sql in firsts), run(last, check.backwards)]
            found = [each for each in given if each]
            if len(found) < len(given) or not check.holds(*found):
                return None
            outputs.append(found)
        if not self.runner.passes([test.queries[0] for test in tests], fixture):
            return None
        result = run(self.sql, False)
        correct = run(claim.correct_sql, False) if claim.correct_sql else None
        return Witness(fixture, result, outputs[0], correct) if result else None


def _alike(first: list[Output | None], second: list[Output | None]) -> list[str]:
    """The columns that two runs agree on, taken together: a random rank only changes rows."""
    both = [(a, b) for a, b in zip(first, second, strict=True) if a and b]
    names: list[str] = []
    for name in both[0][0].names if both else ():
        if not any(a.differs(b, [*names, name]) for a, b in both):
            names.append(name)
    return names
