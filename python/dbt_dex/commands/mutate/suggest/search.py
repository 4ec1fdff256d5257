"""Search invented fixtures for those that tell a model from its mutants, and shrink them."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from functools import partial
from random import Random

from sqlglot import exp

from dbt_dex.commands.mutate.model import Mutant
from dbt_dex.commands.mutate.suggest.oracle import Oracle
from dbt_dex.commands.mutate.suggest.shown import Showing, effect, is_dull
from dbt_dex.commands.mutate.suggest.steady import Expected, differs
from dbt_dex.semantics.column_origins import Root
from dbt_dex.witness.inputs import Fixture
from dbt_dex.witness.invent import Inventor, Style
from dbt_dex.witness.polish import Polisher
from dbt_dex.witness.pool import Breeder
from dbt_dex.witness.runner import FixtureRunner, Output
from dbt_dex.witness.shrink import shrinking, size

MOST_EXPECTED = 12
NEIGHBOURS = 4
TRIES = 3
"""Fixtures that are shrunk for one mutant before it is given up."""
_SUBTLE = ("join_type", "boundary", "join_condition_dropped", "window_partition")
_LIMITS = (exp.GT, exp.GTE, exp.LT, exp.LTE)
_GROSS = ("predicate_negated", "and_or_swapped", "wrong_constant", "wrong_column", "date_unit")
"""Tests for the subtle defects come first, since they kill the gross ones beside them."""
_OF_VALUES = {"arithmetic", "ratio_inverted", "aggregate_swapped", "wrong_column", "date_unit"}
_OF_VALUES |= {"window_order", "window_shifted", "order_reversed"}


@dataclass(frozen=True)
class Case:
    mutant: Mutant
    """The one that it is written for."""
    fixture: Fixture
    expected: Output
    columns: list[str]
    effect: str
    kills: list[Mutant]


class Search:
    def __init__(
        self,
        runner: FixtureRunner,
        oracle: Oracle,
        mutants: list[Mutant],
        words: Mapping[str, list[str]],
    ) -> None:
        self._words, self._polishers = words, dict[Mutant, Polisher]()
        self._runner, self._oracle, self._showing = runner, oracle, Showing(runner.bound)
        self._deciding: set[Root] = set()
        self._hits: dict[Mutant, list[Fixture]] = {m: [] for m in sorted(mutants, key=_subtlety)}
        self._fruitful: list[Fixture] = []
        self.had_rows = False
        """Whether the model gave rows on any fixture that a test could expect."""

    def explore(self, inventor: Inventor, rng: Random, patience: int) -> None:
        """Until `patience` fixtures in a row tell no further mutant from the model."""
        breeder, idle, rounds = Breeder(self._runner, inventor, rng), 0, 0
        self._deciding = inventor.hints.deciding
        polisher = Polisher(inventor, self._runner.inputs, self._words)
        roots = [(name, column) for name, columns in inventor.columns.items() for column in columns]
        while (alive := [m for m, hits in self._hits.items() if not hits]) and idle < patience:
            style = Style(roots if rounds % 2 else (), (1, 4 + rounds % 3), on_grid=rounds % 4 > 1)
            parents = self._fruitful[-60:] if rounds % 3 != 2 else None
            pool = breeder.pool(style, parents)
            for fixture, aim in self._leads(alive, rng, breeder.size):
                pool.append(inventor.aimed(rng, fixture, style, aim))
            usable = sorted(self._oracle.usable(pool), key=partial(_oddness, inventor))
            told = iter(self._oracle.tell([(m, fixture) for m in alive for fixture in usable]))
            for mutant in alive:
                found = [fixture for fixture in usable if next(told)]
                self._hits[mutant], self._polishers[mutant] = found[:TRIES], polisher
                # What few fixtures can show lies deep in the model, and so may its neighbours.
                self._fruitful += found[:2] * (len(found) < len(usable) / 4)
            self.had_rows |= bool(usable)
            idle = 0 if any(self._hits[each] for each in alive) else idle + len(pool)
            rounds += 1

    def _leads(
        self, alive: list[Mutant], rng: Random, count: int
    ) -> list[tuple[Fixture, list[Root]]]:
        """For a mutant that lives: what told one of its neighbours, and the columns it reads."""
        told, leads = [mutant for mutant, hits in self._hits.items() if hits], []
        for mutant in rng.sample(alive, min(len(alive), count)) if told else []:
            node = self._oracle.node(mutant)
            aim = sorted(self._showing.needs(node) | self._showing.read(node))
            near = sorted(told, key=partial(_distance, mutant))[:NEIGHBOURS]
            fixtures = [fixture for each in near for fixture in self._hits[each]]
            leads += [(rng.choice(fixtures), aim) for _ in range(-(-count // len(alive)))]
        return leads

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
        steps = {mutant: self._refining(mutant) for mutant in wave}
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

    def _refining(self, mutant: Mutant) -> Generator[list[Fixture], list[bool], Fixture]:
        # A null in a key or a filter would look like the point of the test.
        kept = self._showing.needs(self._oracle.node(mutant)) | self._deciding
        found, polisher = self._hits[mutant].pop(0), self._polishers[mutant]
        small = yield from shrinking(found, polisher.inputs, kept, self._runner.is_wide)
        return (yield from polisher.polishing(small))

    def _credit(self, cases: list[Case]) -> None:
        """Take off the list the mutants that these tests kill too."""
        asks = [(mutant, case.fixture) for mutant in self._hits for case in cases]
        told = iter(self._oracle.tell(asks, {id(case.fixture): case.columns for case in cases}))
        for mutant in list(self._hits):
            likely = [case for case in cases if next(told)]
            likely.sort(key=lambda case: _distance(case.mutant, mutant))
            sql, runner = self._oracle.sql(mutant) if likely else "", self._runner
            likely = likely[: 1 if self._oracle.is_exact(mutant) else None]
            found = (
                [runner.alone(sql, likely[0].fixture)]
                if len(likely) == 1
                else runner.run(sql, [c.fixture for c in likely])
            )
            for case, rows in zip(likely, found, strict=True):
                if rows and case.expected.differs(rows, case.columns):
                    case.kills.append(mutant)
                    del self._hits[mutant]
                    break

    def _case(self, mutant: Mutant, fixture: Fixture, expected: Expected) -> Case | None:
        rows, other = expected.rows, self._runner.alone(self._oracle.sql(mutant), fixture)
        if not other or not differs(expected, other) or len(rows.rows) > MOST_EXPECTED:
            return None
        columns = self._showing.columns(self._oracle.node(mutant), expected, other)
        node = mutant.defect.node
        is_computed = isinstance(node, exp.If) and node.args["true"].find(exp.Column)
        is_of_values = mutant.defect.operator.name in _OF_VALUES or is_computed
        if is_of_values and self._hits[mutant] and is_dull(rows, columns[-1]):
            return None  # a zero or a null says little of a sum, and another fixture waits
        return Case(mutant, fixture, rows, columns, effect(rows, other, columns), [mutant])


def _oddness(inventor: Inventor, fixture: Fixture) -> tuple[bool, bool, int, int]:
    """A defect that values can show is not shown by nulls, nor by what ends before it starts."""
    rows = ((name, row) for name, each in fixture.items() for row in each)
    has_nulls = any(len(row) < len(inventor.columns[name]) for name, row in rows)
    return has_nulls, any(inventor.reversals(fixture)), *size(fixture)


def _distance(one: Mutant, other: Mutant) -> int:
    return abs(int(one.record["line"] or 0) - int(other.record["line"] or 0))


def _alike(one: Case, other: Case) -> bool:
    return one.fixture == other.fixture and set(other.columns) <= set(one.columns)


def _subtlety(mutant: Mutant) -> int:
    name = mutant.defect.operator.name
    if name == "wrong_constant" and isinstance(mutant.defect.node.parent, _LIMITS):
        return len(_SUBTLE) - 1
    return _SUBTLE.index(name) if name in _SUBTLE else len(_SUBTLE) + (name in _GROSS)
