"""Say whether fixtures tell a model from variants of it, in as few statements as can be."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dbt_dex.core.errors import QueryError
from dbt_dex.sql.edits import Edit, Editor
from dbt_dex.witness.inputs import Fixture
from dbt_dex.witness.runner import CHOICE, MOST_ROWS, FixtureRunner, backwards
from dbt_dex.witness.stable import Expected, StableColumns, differs
from dbt_dex.witness.switching import can_switch, switched

MOST_PAIRS = 6000
"""Of a variant and a fixture, in one statement."""
_MODEL, _DISTURBED = 0, 1


@dataclass(frozen=True, eq=False)
class Alternative:
    """Another version of the model, which a fixture is to tell from it."""

    edits: list[Edit]
    line: int | None = None
    """Where it differs. What tells one alternative is tried first on its neighbours."""
    changes_values: bool = False
    """Whether it computes otherwise, so that a zero or a null would show it poorly."""

    @property
    def node(self) -> exp.Expr:
        return self.edits[0].node


Offers = Mapping[Alternative, list[Fixture]]
Answers = dict[Alternative, list[bool]]
Shown = Mapping[int, list[str]]
"""By the `id` of each fixture: the only columns that count, which are known to be stable."""


class VariantComparer:
    """Its answers only guide the search. A witness rests on the plain SQL of both versions."""

    def __init__(self, runner: FixtureRunner, editor: Editor, others: list[Alternative]) -> None:
        self._runner, self._editor = runner, editor
        self.stable = StableColumns(runner, editor)
        self.switchable = {each for each in others if runner.is_wide and can_switch(each.edits)}
        """Those that share a statement. Only for them does `tell` heed `shown`."""
        self._names, self._unstable, self._seen = list[str](), Counter[str](), 0
        self._known: dict[int, tuple[Fixture, Expected | None]] = {}
        self._sql: dict[Alternative, str] = {}

    def sql(self, other: Alternative) -> str:
        if other not in self._sql:
            self._sql[other] = self._runner.bound.runnable(self._editor.edited(other.edits))
        return self._sql[other]

    def usable(self, fixtures: list[Fixture]) -> list[Fixture]:
        """Those on which a test could expect something of the model."""
        self._known = {
            id(f): (f, e) for f, e in zip(fixtures, self.stable.of(fixtures), strict=True)
        }
        for _, expected in self._known.values():
            if expected:
                self._names, self._seen = expected.rows.names, self._seen + 1
                self._unstable.update(set(self._names) - set(expected.columns))
        return [fixture for fixture, expected in self._known.values() if expected]

    def tell(self, offers: Offers, shown: Shown | None = None) -> Answers:
        """For each alternative, whether each of its fixtures tells it from the model."""
        found = {other: [False for _ in fixtures] for other, fixtures in offers.items()}
        asked = [other for other, fixtures in offers.items() if fixtures]
        batches: list[list[Alternative]] = [[]]
        for other in (each for each in asked if each in self.switchable):
            if sum(len(offers[each]) for each in batches[-1]) > MOST_PAIRS:
                batches.append([])
            batches[-1].append(other)
        for batch in (each for each in batches if each and self._names):
            try:
                found |= self._switched({other: offers[other] for other in batch}, shown)
            except (QueryError, TimeoutError):
                if batch[1:]:
                    batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
                else:
                    self.switchable.discard(batch[0])
        alone = [other for other in asked if other not in self.switchable]
        if shown:  # the caller runs these anyway
            return found | {other: [True for _ in offers[other]] for other in alone}
        expected = self._expected([fixture for other in alone for fixture in offers[other]])
        for other in alone:
            usable = [fixture for fixture in offers[other] if expected[id(fixture)]]
            rows = dict(
                zip(map(id, usable), self._runner.run(self.sql(other), usable), strict=True)
            )
            found[other] = [differs(expected[key], rows.get(key)) for key in map(id, offers[other])]
        return found

    def _expected(self, fixtures: list[Fixture]) -> dict[int, Expected | None]:
        new = {id(each): each for each in fixtures if id(each) not in self._known}
        found = dict(zip(new, self.stable.of(list(new.values())), strict=True))
        return found | {key: expected for key, (_, expected) in self._known.items()}

    def _switched(self, offers: Offers, shown: Shown | None) -> Answers:
        numbers = {other: n for n, other in enumerate(offers, _DISTURBED + 1)}
        variants = {n: other.edits for other, n in numbers.items()}
        fixtures = list({id(f): f for each in offers.values() for f in each}.values())
        places, size = {id(each): n for n, each in enumerate(fixtures)}, len(fixtures)
        # The model, and the runs that must agree with it.
        controls = [(0, _MODEL)]
        if self.stable.disturbances and not shown:
            variants[_DISTURBED] = self.stable.disturbances
            controls.append((0, _DISTURBED))
        if self.stable.may_vary and not shown:
            controls.append((size, _MODEL))
            fixtures += list(map(backwards, fixtures))
        pairs = [(n + shift, number) for n in range(size) for shift, number in controls]
        pairs += [(places[id(f)], n) for other, n in numbers.items() for f in offers[other]]
        mostly_stable = [name for name in self._names if self._unstable[name] <= self._seen / 10]
        ever_stable = [name for name in self._names if self._unstable[name] < self._seen]
        sql = switched(self._editor, variants, exp.column(CHOICE[1], CHOICE[0]))
        groups = [mostly_stable] if mostly_stable else []
        if ever_stable != mostly_stable:
            groups.append(ever_stable)
        if shown:
            groups = list(map(list, dict.fromkeys(map(tuple, shown.values()))))
        digests = self._runner.digests(self._runner.bound.runnable(sql), fixtures, pairs, groups)

        def tells(place: int, number: int) -> bool:
            model, *others = (digests.get((place + shift, n)) for shift, n in controls)
            if not model or model[0] > MOST_ROWS or any(not e or e[0] != model[0] for e in others):
                return False
            edited: Sequence[int] = digests.get((place, number)) or [0] * len(model)
            return any(
                edited[n] != value and all(each and each[n] == value for each in others)
                for n, value in enumerate(model)
                if not (shown and n) or groups[n - 1] == shown[id(fixtures[place])]
            )

        return {
            other: [tells(places[id(fixture)], n) for fixture in offers[other]]
            for other, n in numbers.items()
        }
