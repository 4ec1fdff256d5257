"""Make test cases of stories: few rows, few columns, and one behaviour each.

For each behaviour, the story that tells most of its defects loses every row that they do not need.
The case expects the columns in which they show, and those that say which row is which. Its inputs
keep the columns that those come from, and any other that would change the result. Whatever else
it kills is credited to it, so the next wave has less to do.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from random import Random

from dbt_dex.built.knowledge import Known
from dbt_dex.core.phrases import is_id
from dbt_dex.mutation.behaviours import Behaviour
from dbt_dex.semantics.facts import Facts
from dbt_dex.witness.comparer import Alternative, Answer, Ask, VariantComparer
from dbt_dex.witness.differences import DifferenceSearch, Example
from dbt_dex.witness.inputs import Fixture, Row, orphans
from dbt_dex.witness.runner import FixtureRunner, Output
from dbt_dex.witness.shown import ColumnChooser, is_hash
from dbt_dex.witness.shrink import GUESSES, Steps, fewer_columns, fewer_rows, refined

FEW_ROWS, MOST_ROWS = 3, 5
"""For one parent: as a rule, and where a single defect needs more."""
MOST_EXPECTED = 8
POOL = 5000
"""Pairs of a story and a defect that are tried, to find the stories that tell many."""
CHOICES = 3
"""Cases for one behaviour of a small model, of which the plainest will be written."""
WAVE, MOST_WAVES = 16, 8
"""The cases that are made together, since planning a statement costs more than running it."""


@dataclass(eq=False)
class Case:
    """A small fixture on which the model and some alternatives give different rows."""

    example: Example
    members: list[Alternative]
    """Those that it is made for, all of one behaviour."""
    fixture: Fixture
    columns: tuple[str, ...]
    controls: list[Alternative]
    fewest_expected: int
    showing: list[str] = field(default_factory=list)
    """The columns that the members change. Empty if the first changes the number of rows."""
    told: set[Alternative] = field(default_factory=set)


@dataclass
class CaseMaker:
    """Turns what a search has found for one model into cases."""

    search: DifferenceSearch
    runner: FixtureRunner
    comparer: VariantComparer
    chooser: ColumnChooser
    behaviours: Mapping[Alternative, Behaviour]
    controls: Mapping[Alternative, list[Alternative]]
    """For each, further ones that its case should tell if it can, to show both sides of a rule."""

    def __post_init__(self) -> None:
        inputs = self.search.step.inputs.items()
        self._inputs = {name: replace(e, known=Known(), facts=Facts()) for name, e in inputs}
        self._hits = {other: found for other, found in self.search.hits.items() if found}
        self._tells = self._pool(self._hits)
        self._most: dict[Behaviour, int] = {}
        """For a behaviour that gave no case: the members of its next. 0 is one and no controls."""

    def waves(
        self, barred: list[Alternative], are_sound: Callable[[list[Case]], list[bool]]
    ) -> Iterator[list[Case]]:
        """The behaviours with most defects left come first. No case kills one of `barred`."""
        waiting, failures = list(self._hits), 0
        for _ in range(MOST_WAVES):
            if failures > 1 or not (goals := self._goals(waiting)):
                return
            cases = self._made(goals)
            kept = self._credited(list(compress(cases, are_sound(cases))), barred)
            waiting = [other for other in waiting if all(other not in c.told for c in kept)]
            done = {self.behaviours[case.members[0]] for case in kept}
            for goal in goals:
                if goal.members and self.behaviours[goal.members[0]] not in done:
                    self._ask_less_than(goal)
            failures = 0 if kept else failures + 1
            yield kept

    def _credited(self, cases: list[Case], barred: list[Alternative]) -> list[Case]:
        """Those that still kill a member, each with all that it kills."""
        asks = [Ask(each.fixture, [*self._hits, *barred], each.columns) for each in cases]
        for case, answer in zip(cases, self.comparer.ask(asks, is_stable=True), strict=True):
            if answer and answer.told.isdisjoint(barred):
                case.told = answer.told
                case.members = [each for each in case.members if each in answer.told]
        return [case for case in cases if case.told and case.members]

    def _ask_less_than(self, failed: Case) -> None:
        if failed.fixture == failed.example.fixture and _longest(failed) > MOST_ROWS:
            self._tells[failed.example].clear()
        elif failed.members[1:] or failed.controls or failed.fewest_expected > 1:
            self._most[self.behaviours[failed.members[0]]] = len(failed.members) // 2
        else:
            self._tells[failed.example].difference_update(failed.members)

    def _pool(self, hits: dict[Alternative, list[Example]]) -> dict[Example, set[Alternative]]:
        tells: dict[Example, set[Alternative]] = {}
        for other, examples in hits.items():
            for example in examples:
                tells.setdefault(example, set()).add(other)
        if self.search.tells:
            tells |= {e: told | tells.get(e, set()) for e, told in self.search.tells.items()}
            return {each: tells[each] for each in sorted(tells, key=lambda each: each.oddness)}
        everyone = list(dict.fromkeys([*hits, *self._controls_of(hits)]))
        likely = sorted(tells, key=lambda each: -len(tells[each]))
        others = sorted(self.search.working, key=lambda each: each.oddness)
        room = max(POOL // (len(everyone) or 1), 20) if self.runner.is_wide else 0
        best = list(dict.fromkeys([*likely, *others]))[: min(room, 80)]
        tells = {each: set() for each in best} | tells
        asks = [Ask(each.fixture, everyone, each.columns) for each in best]
        for example, answer in zip(best, self.comparer.ask(asks, is_stable=True), strict=True):
            tells[example] |= answer.told if answer else set()
        return {each: tells[each] for each in sorted(tells, key=lambda each: each.oddness)}

    def _controls_of(self, others: Iterable[Alternative]) -> list[Alternative]:
        return list(dict.fromkeys(each for other in others for each in self.controls[other]))

    def _goals(self, waiting: list[Alternative]) -> list[Case]:
        by_behaviour: dict[Behaviour, list[Alternative]] = {}
        for other in waiting:
            by_behaviour.setdefault(self.behaviours[other], []).append(other)
        found = filter(None, (self._best(*each) for each in by_behaviour.items()))
        goals = sorted(found, key=lambda each: -len(each[0].members))
        return [case for each in goals[:WAVE] for case in each]

    def _best(self, behaviour: Behaviour, others: list[Alternative]) -> list[Case]:
        """The stories that show most of a behaviour, as cases that are not cut down yet."""
        limit, worth = self._most.get(behaviour, behaviour.most), dict[Case, int]()
        groups = 2 if behaviour.kind == "total" and limit else 1  # a total should show two
        for example, told in self._tells.items():
            if members := [each for each in others if each in told][: limit or 1]:
                shown = [c for c in self._controls_of(members) if c in told and c not in members]
                rows, controls = min(example.result_rows, groups), shown if limit else []
                case = Case(example, members, example.fixture, example.columns, controls, rows)
                odd = min(example.oddness[0], 3)
                worth[case] = 4 * len(members) + 3 * (len(shown) + (rows > 1)) - odd
        best = sorted(worth, key=worth.__getitem__, reverse=True)
        return best[: CHOICES if self.search.tells else 1]

    def _made(self, goals: list[Case]) -> list[Case]:
        self._cut_rows(goals)
        self._cut_rows(self._trimmed([each for each in goals if _longest(each) > FEW_ROWS]))
        cases = [c for c in goals if _longest(c) <= (FEW_ROWS if c.members[1:] else MOST_ROWS)]
        found = self.comparer.outputs([Ask(c.fixture, c.members, c.columns) for c in cases])
        cases = [case for case, rows in zip(cases, found, strict=True) if self._choose(case, rows)]
        cuts = (fewer_columns(c.fixture, self._kept(c), self._keeps_sense(c), False) for c in cases)
        self._shrink(dict(zip(cases, cuts, strict=True)), keeps_result=True)
        return cases

    def _cut_rows(self, cases: list[Case]) -> None:
        cuts = {c: fewer_rows(c.fixture, self._keeps_sense(c), self.runner.is_wide) for c in cases}
        self._shrink(cuts, keeps_result=False)

    def _trimmed(self, long: list[Case]) -> list[Case]:
        """Each keeps the few rows that tell most of its members, and gives up the others."""
        rng, offers = Random(0), list[tuple[Case, Ask]]()
        for case in long if self.runner.is_wide else ():
            for _ in range(GUESSES):
                part = {slot: _some(rng, rows) for slot, rows in case.fixture.items()}
                if self._keeps_sense(case)(part):
                    offers.append((case, Ask(part, case.members + case.controls, case.columns)))
        best: dict[Case, tuple[set[Alternative], Fixture]] = {}
        answers = self.comparer.ask([ask for _, ask in offers])
        for (case, ask), answer in zip(offers, answers, strict=True):
            is_of_use = answer and not answer.told.isdisjoint(case.members)
            if answer and is_of_use and (case not in best or len(answer.told) > len(best[case][0])):
                best[case] = answer.told, ask.fixture
        for case, (told, fixture) in best.items():
            case.fixture = fixture
            case.members = [each for each in case.members if each in told]
            case.controls, case.fewest_expected = [c for c in case.controls if c in told], 1
        return list(best)

    def _shrink(self, steps: dict[Case, Steps], keeps_result: bool) -> None:
        def is_as_good(case: Case, whole: Answer | None, part: Answer | None) -> bool:
            if not (whole and whole.told and part and part.rows >= case.fewest_expected):
                return False
            return part.told >= whole.told and (not keeps_result or part.model == whole.model)

        def judge(offers: dict[Case, list[Fixture]]) -> dict[Case, list[bool]]:
            asks = [
                Ask(f, c.members + c.controls, c.columns)
                for c, own in offers.items()
                for f in [c.fixture, *own]
            ]
            answers, found = iter(self.comparer.ask(asks)), {}
            for case, fixtures in offers.items():
                whole, *parts = (next(answers) for _ in range(len(fixtures) + 1))
                found[case] = [is_as_good(case, whole, each) for each in parts]
            return found

        for case, fixture in refined(steps, judge).items():
            case.fixture = fixture

    def _keeps_sense(self, case: Case) -> Callable[[Fixture], bool]:
        """A row stays while another needs it as its declared parent, or holds a total of it."""
        step, story = self.search.step, case.fixture
        totals = case.example.book.totals(step)
        had_orphans = any(orphans(self._inputs, story))

        def allows(fixture: Fixture) -> bool:
            for whole, part in totals:
                gone = [
                    r for r in story[part] if not any(k.items() <= r.items() for k in fixture[part])
                ]
                if any(_belongs(row, total) for row in gone for total in fixture[whole]):
                    return False
            return had_orphans or not any(orphans(self._inputs, fixture))

        return allows

    def _choose(self, case: Case, found: dict[Alternative | None, Output]) -> bool:
        rows, stable = found.get(None), case.columns
        if not rows or not 0 < len(rows.rows) <= MOST_EXPECTED:
            return False
        members = [m for m in case.members if m in found and rows.differs(found[m], stable)]
        if not members:
            return False
        edited = [(other.node, found[other]) for other in members]
        showing = self.chooser.showing(rows, stable, edited)
        case.members = members
        case.columns = tuple(self.chooser.beside(rows, stable, edited, showing))
        case.showing = showing
        return True

    def _kept(self, case: Case) -> set[tuple[str, str]]:
        kept = self.chooser.feeding(case.columns)
        kept = kept.union(*(self.chooser.needs(other.node) for other in case.members))
        for slot, rows in case.fixture.items():  # and an id that tells the rows apart
            ids = [name for name in (rows[0] if rows[1:] else ()) if is_id(name)]
            own = [name for name in ids if len({row.get(name) for row in rows}) == len(rows)]
            if not kept.intersection((slot, name) for name in own):
                kept.update([(slot, name) for name in own if not is_hash(rows[0][name])][:1])
        return kept


def _some(rng: Random, rows: list[Row]) -> list[Row]:
    return [rows[n] for n in sorted(rng.sample(range(len(rows)), min(len(rows), FEW_ROWS)))]


def _longest(case: Case) -> int:
    return max(map(len, case.fixture.values()))


def _belongs(row: Row, total: Row) -> bool:
    shared = [name for name in row.keys() & total.keys() if is_id(name)]
    return all(row[name] == total[name] for name in shared)
