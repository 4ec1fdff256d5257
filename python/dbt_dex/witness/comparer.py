"""Say which fixtures tell a model from variants of it, in as few statements as can be."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.core.errors import QueryError
from dbt_dex.sql.edits import Edit, Editor
from dbt_dex.witness.inputs import Fixture
from dbt_dex.witness.runner import CHOICE, MOST_ROWS, FixtureRunner, Output, backwards
from dbt_dex.witness.stable import StableColumns
from dbt_dex.witness.switching import can_switch, switched

MOST_PAIRS = 8000
"""Of a variant and a fixture, in one statement."""
SPLITS = 12
"""Further statements that may go to finding what a statement failed on."""
_MODEL, _AGAIN, _DISTURBED = 0, -1, 1


@dataclass(frozen=True, eq=False)
class Alternative:
    """Another version of the model, which a fixture is to tell from it."""

    edits: list[Edit]

    @property
    def node(self) -> exp.Expr:
        return self.edits[0].node


class Ask(NamedTuple):
    """Which of these alternatives give other rows on the fixture, in these columns?"""

    fixture: Fixture
    others: Sequence[Alternative]
    columns: tuple[str, ...]


class Answer(NamedTuple):
    """What the model gave, in a form that can only be compared, and who gave something else."""

    model: object
    rows: int
    told: set[Alternative]


class VariantComparer:
    """Its answers only guide the search. A test rests on the plain SQL of both versions."""

    def __init__(self, runner: FixtureRunner, editor: Editor, others: list[Alternative]) -> None:
        self._runner, self._editor = runner, editor
        self.stable = StableColumns(runner, editor)
        self.switchable = {each for each in others if can_switch(each.edits)}
        """Those that share a statement."""
        self.floats: set[str] = set()
        """The columns whose last digits may follow the order of a sum."""
        self._sql: dict[Alternative, str] = {}
        self._last: tuple[object, str] = None, ""

    def sql(self, other: Alternative) -> str:
        if other not in self._sql:
            self._sql[other] = self._runner.bound.runnable(self._editor.edited(other.edits))
        return self._sql[other]

    def ask(self, asks: list[Ask], is_stable: bool = False) -> list[Answer | None]:
        """None where the model gives no rows, or none that a test could expect.

        `is_stable` says that those columns are known to depend on no tie and no order.
        """
        answers: list[Answer | None] = [None] * len(asks)
        if not self._runner.is_wide:
            self._one_by_one(asks, answers)
            return answers
        everyone = list(dict.fromkeys(other for each in asks for other in each.others))
        size = max(MOST_PAIRS * len(asks) // (sum(len(each.others) + 2 for each in asks) or 1), 1)
        shared = [each for each in everyone if each in self.switchable]
        work = [(range(len(asks))[n : n + size], shared) for n in range(0, len(asks), size)]
        splits = 0
        for places, others in work:
            try:
                found = self._together([asks[n] for n in places], others, is_stable)
            except (QueryError, TimeoutError):
                splits += 1
                if others[1:] and splits <= SPLITS:
                    work += [(places, others[n::2]) for n in (0, 1)]
                elif others and splits <= SPLITS:
                    self.switchable.discard(others[0])
                    work.append((places, []))
                elif places[1:] and splits <= SPLITS:
                    work += [(places[n::2], []) for n in (0, 1)]
                continue
            for place, answer in zip(places, found, strict=True):
                earlier = answers[place]
                if earlier and answer:
                    earlier.told.update(answer.told)
                answers[place] = earlier or answer
        self._one_by_one(asks, answers, self.switchable)
        return answers

    def _together(
        self, asks: list[Ask], others: list[Alternative], is_stable: bool
    ) -> list[Answer | None]:
        numbers = {other: n for n, other in enumerate(others, _DISTURBED + 1)}
        fixtures, size = [each.fixture for each in asks], len(asks)
        controls = [(0, _MODEL)]  # the model, and the runs that must agree with it
        if self.stable.may_vary:
            controls.append((0, _AGAIN))
        if self.stable.disturbances and not is_stable:
            controls.append((0, _DISTURBED))
        if self.stable.may_vary and not is_stable:
            controls.append((size, _MODEL))
            fixtures += list(map(backwards, fixtures))
        pairs = [(n + shift, number) for n in range(size) for shift, number in controls]
        pairs += [(n, numbers[o]) for n, ask in enumerate(asks) for o in ask.others if o in numbers]
        groups = list(dict.fromkeys(each.columns for each in asks))
        sql = self._switched(numbers, (0, _DISTURBED) in controls)
        digests = self._runner.digests(sql, fixtures, pairs, groups, self.floats)

        def answer(place: int, ask: Ask) -> Answer | None:
            group = groups.index(ask.columns) + 1

            def digest(shift: int, number: int) -> tuple[int, int] | None:
                found = digests.get((place + shift, number))
                return (found[0], found[group]) if found else None

            model, *again = (digest(*each) for each in controls)
            if not model or model[0] > MOST_ROWS or any(each != model for each in again):
                return None
            shared = (each for each in ask.others if each in numbers)
            return Answer(
                model, model[0], {each for each in shared if digest(0, numbers[each]) != model}
            )

        return [answer(place, ask) for place, ask in enumerate(asks)]

    def _switched(self, numbers: dict[Alternative, int], is_disturbed: bool) -> str:
        if self._last[0] != (key := (numbers, is_disturbed)):
            variants = {n: other.edits for other, n in numbers.items()}
            variants |= {_DISTURBED: self.stable.disturbances} if is_disturbed else {}
            sql = switched(self._editor, variants, exp.column(CHOICE[1], CHOICE[0]))
            self._last = key, self._runner.bound.runnable(sql)
        return self._last[1]

    def _one_by_one(
        self, asks: list[Ask], answers: list[Answer | None], done: Collection[Alternative] = ()
    ) -> None:
        """A statement for each alternative that is not `done`."""
        is_wide, waiting = self._runner.is_wide, dict[Alternative, list[int]]()
        for place, ask in enumerate(asks):
            for other in ask.others if answers[place] or not is_wide else ():
                if other not in done:
                    waiting.setdefault(other, []).append(place)
        places = sorted(set().union(*waiting.values())) if is_wide else range(len(asks))
        found = self.stable.of([asks[n].fixture for n in places])
        models: dict[int, Output] = {}
        for place, expected in zip(places, found, strict=True):
            if expected and set(columns := asks[place].columns) <= set(expected.columns):
                models[place] = expected.rows
                own = Answer(expected.rows.bag(columns), len(expected.rows.rows), set())
                answers[place] = answers[place] or own
        for other, asked in waiting.items():
            asked = [place for place in asked if place in models]
            outputs = self._runner.run(self.sql(other), [asks[n].fixture for n in asked])
            for place, rows in zip(asked, outputs, strict=True):
                answer = answers[place]
                if answer and rows and models[place].differs(rows, asks[place].columns):
                    answer.told.add(other)

    def outputs(self, asks: list[Ask]) -> list[dict[Alternative | None, Output]]:
        """The rows of each alternative that runs, and under None those of the model."""
        found: list[dict[Alternative | None, Output]] = [{} for _ in asks]
        fixtures = [each.fixture for each in asks]
        everyone = dict.fromkeys(other for each in asks for other in each.others)
        shared = (each for each in everyone if each in self.switchable)
        numbers = {other: n for n, other in enumerate(shared, _DISTURBED + 1)}
        wanted = [(n, other) for n, each in enumerate(asks) for other in (None, *each.others)]
        if self._runner.is_wide and asks:
            own = [(n, other) for n, other in wanted if other is None or other in numbers]
            pairs = [(n, numbers[other] if other else _MODEL) for n, other in own]
            with suppress(QueryError, TimeoutError):
                rows = self._runner.outputs(self._switched(numbers, False), fixtures, pairs)
                for (place, other), output in zip(own, rows, strict=True):
                    found[place][other] = output
        for place, other in (each for each in wanted if each[1] not in found[each[0]]):
            sql = self.sql(other) if other else self.stable.model
            if alone := self._runner.alone(sql, fixtures[place]):
                found[place][other] = alone
        return found
