"""Search for few and plausible rows that tell a model from other versions of it.

search = DifferenceSearch(runner, editor, alternatives, words={})
search.explore(inventor, rng, patience=90)
cases = search.cases(accept=lambda case: True)
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import compress
from random import Random

from dbt_dex.semantics.column_origins import Root
from dbt_dex.sql.edits import Editor
from dbt_dex.witness.comparer import Alternative, VariantComparer
from dbt_dex.witness.inputs import Fixture
from dbt_dex.witness.invent import Inventor, Style
from dbt_dex.witness.polish import Polisher
from dbt_dex.witness.pool import Breeder
from dbt_dex.witness.runner import FixtureRunner, Output
from dbt_dex.witness.shown import ColumnChooser, effect, is_dull
from dbt_dex.witness.shrink import TRIES, Steps, refined, shrinking, size
from dbt_dex.witness.stable import Expected, differs

MOST_EXPECTED = 12
NEIGHBOURS = 4


@dataclass(frozen=True)
class Case:
    """A small fixture on which the model and some alternatives give different rows."""

    fixture: Fixture
    expected: Output
    columns: list[str]
    effect: str
    told: list[Alternative]
    """The first is the one that it was made for."""


class DifferenceSearch:
    """Looks for all alternatives at once. Those that are listed first get their cases first."""

    def __init__(
        self,
        runner: FixtureRunner,
        editor: Editor,
        alternatives: list[Alternative],
        words: Mapping[str, list[str]],
    ) -> None:
        self._runner, self._comparer = runner, VariantComparer(runner, editor, alternatives)
        self._words, self._polishers = words, dict[Alternative, Polisher]()
        self._chooser, self._deciding = ColumnChooser(runner.bound), set[Root]()
        self._hits: dict[Alternative, list[Fixture]] = {each: [] for each in alternatives}
        self._fruitful: list[Fixture] = []
        self.had_rows = False
        """Whether the model gave rows on any fixture that a test could expect."""

    def explore(self, inventor: Inventor, rng: Random, patience: int) -> None:
        """Until `patience` fixtures in a row tell no further alternative from the model."""
        breeder, idle, rounds = Breeder(self._runner, inventor, rng), 0, 0
        self._deciding = inventor.hints.deciding
        polisher = Polisher(inventor, self._runner.inputs, self._words)
        roots = [(name, column) for name, columns in inventor.columns.items() for column in columns]
        while (untold := [m for m, hits in self._hits.items() if not hits]) and idle < patience:
            style = Style(roots if rounds % 2 else (), (1, 4 + rounds % 3), on_grid=rounds % 4 > 1)
            parents = self._fruitful[-60:] if rounds % 3 != 2 else None
            pool = breeder.pool(style, parents)
            for fixture, aim in self._leads(untold, rng, breeder.size):
                pool.append(inventor.aimed(rng, fixture, style, aim))
            usable = sorted(self._comparer.usable(pool), key=partial(_oddness, inventor))
            told = self._comparer.tell(dict.fromkeys(untold, usable))
            for other in untold:
                found = list(compress(usable, told[other]))
                self._hits[other], self._polishers[other] = found[:TRIES], polisher
                # What few fixtures can show lies deep in the model, and so may its neighbours.
                if len(found) < len(usable) / 4:
                    self._fruitful += found[:2]
            self.had_rows |= bool(usable)
            idle = 0 if any(self._hits[each] for each in untold) else idle + len(pool)
            rounds += 1

    def _leads(
        self, untold: list[Alternative], rng: Random, count: int
    ) -> list[tuple[Fixture, list[Root]]]:
        """For each that is not told yet: what told a neighbour, and the columns that it reads."""
        told, leads = [other for other, hits in self._hits.items() if hits], []
        for other in rng.sample(untold, min(len(untold), count)) if told else []:
            aim = sorted(self._chooser.needs(other.node) | self._chooser.read(other.node))
            near = sorted(told, key=partial(_distance, other))[:NEIGHBOURS]
            fixtures = [fixture for each in near for fixture in self._hits[each]]
            leads += [(rng.choice(fixtures), aim) for _ in range(-(-count // len(untold)))]
        return leads

    def cases(self, accept: Callable[[Case], bool]) -> list[Case]:
        """In waves of one alternative to a line, since its case may well tell the others there."""
        cases: list[Case] = []
        while waiting := [other for other, hits in self._hits.items() if hits]:
            firsts = {other.line: other for other in reversed(waiting)}
            wave = [other for other in waiting if other in firsts.values()]
            small = refined({each: self._refining(each) for each in wave}, self._comparer.tell)
            fixtures = [small[each] for each in wave]
            new: list[Case] = []
            expectations = self._comparer.stable.of(fixtures, strict=True)
            for other, fixture, expected in zip(wave, fixtures, expectations, strict=True):
                case = expected and self._case(other, fixture, expected)
                if case and (same := next((c for c in new if _alike(c, case)), None)):
                    same.told.append(other)
                elif case and accept(case):
                    new.append(case)
                else:
                    continue
                del self._hits[other]
            self._credit(new)
            cases += new
        return cases

    def _refining(self, other: Alternative) -> Steps:
        # A null in a key or a filter would look like the point of the test.
        kept = self._chooser.needs(other.node) | self._deciding
        found, polisher = self._hits[other].pop(0), self._polishers[other]
        small = yield from shrinking(found, polisher.inputs, kept, self._runner.is_wide)
        return (yield from polisher.polishing(small))

    def _credit(self, cases: list[Case]) -> None:
        """Take off the list the alternatives that these cases tell too."""
        offers = {each: [case.fixture for case in cases] for each in self._hits}
        shown = {id(case.fixture): case.columns for case in cases}
        for other, told in self._comparer.tell(offers, shown).items():
            likely = sorted(compress(cases, told), key=lambda c: _distance(c.told[0], other))
            if not likely:
                continue
            sql, runner = self._comparer.sql(other), self._runner
            if other in self._comparer.switchable:
                likely = likely[:1]
            if likely[1:]:
                found = zip(likely, runner.run(sql, [c.fixture for c in likely]), strict=True)
                likely = [case for case, rows in found if _tells(case, rows)]
            for case in likely[:TRIES]:
                if _tells(case, runner.warehouse.alone(sql, case.fixture)):
                    case.told.append(other)
                    del self._hits[other]
                    break

    def _case(self, other: Alternative, fixture: Fixture, expected: Expected) -> Case | None:
        """What it expects is what the user's engine gives."""
        warehouse, rows = self._runner.warehouse, expected.rows
        if len(rows.rows) > MOST_EXPECTED:
            return None
        if warehouse is not self._runner:
            own = warehouse.alone(warehouse.bound.runnable(warehouse.bound.text), fixture)
            if not (own and own.rows and len(own.names) == len(rows.names)):
                return None
            names = dict(zip(rows.names, own.names, strict=True))
            rows, expected = own, Expected(own, [names[name] for name in expected.columns])
        edited = warehouse.alone(self._comparer.sql(other), fixture)
        if not edited or not differs(expected, edited):
            return None
        columns = self._chooser.columns(other.node, expected, edited)
        if other.changes_values and self._hits[other] and is_dull(rows, columns[-1]):
            return None  # a zero or a null says little of a sum, and another fixture waits
        return Case(fixture, rows, columns, effect(rows, edited, columns), [other])


def _tells(case: Case, rows: Output | None) -> bool:
    return bool(rows and case.expected.differs(rows, case.columns))


def _oddness(inventor: Inventor, fixture: Fixture) -> tuple[bool, bool, int, int]:
    """A defect that values can show is not shown by nulls, nor by what ends before it starts."""
    rows = ((name, row) for name, each in fixture.items() for row in each)
    has_nulls = any(len(row) < len(inventor.columns[name]) for name, row in rows)
    return has_nulls, any(inventor.reversals(fixture)), *size(fixture)


def _distance(one: Alternative, other: Alternative) -> int:
    return abs((one.line or 0) - (other.line or 0))


def _alike(one: Case, other: Case) -> bool:
    return one.fixture == other.fixture and set(other.columns) <= set(one.columns)
