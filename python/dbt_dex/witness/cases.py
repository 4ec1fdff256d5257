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
from dbt_dex.witness.comparer import Alternative, Ask, VariantComparer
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
        bare = Known(), Facts()
        inputs = self.search.step.inputs
        self._inputs = {n: replace(e, known=bare[0], facts=bare[1]) for n, e in inputs.items()}

    def waves(
        self, barred: list[Alternative], are_sound: Callable[[list[Case]], list[bool]]
    ) -> Iterator[list[Case]]:
        """The behaviours with most defects left come first. No case kills one of `barred`."""
        hits = {other: found for other, found in self.search.hits.items() if found}
        tells = self._pool(hits)
        waiting, most = dict.fromkeys(hits), dict[Behaviour, int]()
        failures = 0
        for _ in range(MOST_WAVES):
            goals = self._goals(waiting, tells, most)
            if not goals:
                return
            cases = self._made(goals)
            cases = list(compress(cases, are_sound(cases)))
            asks = [Ask(each.fixture, [*hits, *barred], each.columns) for each in cases]
            kept = []
            for case, answer in zip(cases, self.comparer.ask(asks, is_stable=True), strict=True):
                if answer and answer.told.isdisjoint(barred):
                    case.told, case.members = (
                        answer.told,
                        [m for m in case.members if m in answer.told],
                    )
                    kept += [case] if case.members else []
            for other in (other for case in kept for other in case.told):
                waiting.pop(other, None)
            done = {self.behaviours[case.members[0]] for case in kept}
            for goal in (
                g for g in goals if g.members and self.behaviours[g.members[0]] not in done
            ):
                if goal.fixture == goal.example.fixture and _longest(goal) > MOST_ROWS:
                    tells[goal.example].clear()
                elif goal.members[1:] or goal.controls or goal.fewest_expected > 1:
                    most[self.behaviours[goal.members[0]]] = len(goal.members) // 2
                else:
                    tells[goal.example].difference_update(goal.members)
            yield kept
            failures = 0 if kept else failures + 1
            if failures > 1:
                return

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

    def _goals(
        self,
        waiting: Mapping[Alternative, None],
        tells: dict[Example, set[Alternative]],
        most: Mapping[Behaviour, int],
    ) -> list[Case]:
        by_behaviour: dict[Behaviour, list[Alternative]] = {}
        for other in waiting:
            by_behaviour.setdefault(self.behaviours[other], []).append(other)
        goals = []
        for behaviour, others in by_behaviour.items():
            limit = most.get(behaviour, behaviour.most)
            found = {
                example: [o for o in others if o in told][: limit or 1]
                for example, told in tells.items()
            }
            shown = {
                example: [c for c in self._controls_of(own) if c in tells[example] and c not in own]
                for example, own in found.items()
                if own
            }
            is_total = behaviour.kind == "total" and limit > 0  # it should show two groups
            worth = {e: 4 * len(found[e]) + 3 * len(shown[e]) - min(e.oddness[0], 3) for e in shown}
            worth = {e: n + 3 * (is_total and e.result_rows > 1) for e, n in worth.items()}
            best = sorted(worth, key=worth.__getitem__, reverse=True)
            goals.append(
                [
                    Case(
                        e,
                        found[e],
                        e.fixture,
                        e.columns,
                        shown[e] if limit else [],
                        min(e.result_rows, 2) if is_total else 1,
                    )
                    for e in best[: CHOICES if self.search.tells else 1]
                ]
            )
        goals = sorted(filter(None, goals), key=lambda each: -len(each[0].members))
        return [case for each in goals[:WAVE] for case in each]

    def _made(self, goals: list[Case]) -> list[Case]:
        is_wide = self.runner.is_wide
        self._shrink(
            {c: fewer_rows(c.fixture, self._keeps_sense(c), is_wide) for c in goals}, False
        )
        long = self._trimmed([each for each in goals if _longest(each) > FEW_ROWS])
        self._shrink({c: fewer_rows(c.fixture, self._keeps_sense(c), is_wide) for c in long}, False)
        cases = [
            each
            for each in goals
            if _longest(each) <= (FEW_ROWS if each.members[1:] else MOST_ROWS)
        ]
        found = self.comparer.outputs([Ask(c.fixture, c.members, c.columns) for c in cases])
        cases = [case for case, rows in zip(cases, found, strict=True) if self._choose(case, rows)]
        self._shrink(
            {
                c: fewer_columns(c.fixture, self._kept(c), self._keeps_sense(c), False)
                for c in cases
            },
            True,
        )
        return cases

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
        def judge(offers: dict[Case, list[Fixture]]) -> dict[Case, list[bool]]:
            asks = [
                Ask(f, c.members + c.controls, c.columns)
                for c, own in offers.items()
                for f in [c.fixture, *own]
            ]
            answers, found = iter(self.comparer.ask(asks)), {}
            for case, fixtures in offers.items():
                whole, *parts = (next(answers) for _ in range(len(fixtures) + 1))
                found[case] = [
                    bool(whole and whole.told and each and each.told >= whole.told)
                    and bool(each and each.rows >= case.fewest_expected)
                    and (not keeps_result or bool(whole and each and each.model == whole.model))
                    for each in parts
                ]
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
