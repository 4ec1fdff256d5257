"""Say whether fixtures tell a model from its mutants, in as few statements as the engine allows."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlglot import exp

from dbt_dex.commands.mutate.model import Mutant
from dbt_dex.commands.mutate.suggest.steady import Expected, Steady, backwards, differs, shaking
from dbt_dex.commands.mutate.suggest.switched import can_switch, switched
from dbt_dex.core.errors import QueryError
from dbt_dex.mutation.variant import Defect, Variant
from dbt_dex.witness.inputs import Fixture
from dbt_dex.witness.runner import CHOICE, MOST_ROWS, FixtureRunner

Ask = tuple[Mutant, Fixture]
Shown = Mapping[int, list[str]]
"""By the `id` of each fixture: the only columns that count, which are known to be steady."""
MOST_ASKS = 6000
"""In one statement."""
_MODEL, _SHAKEN = 0, 1


class Oracle:
    """Its answers only guide the search. A test rests on the SQL of the model and of the mutant."""

    def __init__(
        self, runner: FixtureRunner, variant: Variant, defects: Mapping[Mutant, Defect]
    ) -> None:
        self._runner, self._variant, self._defects = runner, variant, defects
        self.steady, self._shaking = Steady(runner, variant), shaking(variant, runner.bound.clock)
        self._together = {
            m for m, defect in defects.items() if runner.is_wide and can_switch(defect)
        }
        self._names, self._unsteady, self._seen = list[str](), Counter[str](), 0
        self._known: dict[int, tuple[Fixture, Expected | None]] = {}

    def sql(self, mutant: Mutant) -> str:
        return self._runner.bound.runnable(self._variant.mutated(self._defects[mutant]))

    def node(self, mutant: Mutant) -> exp.Expr:
        return self._defects[mutant].node

    def is_exact(self, mutant: Mutant) -> bool:
        """Whether `tell` heeds `shown` for it."""
        return mutant in self._together

    def usable(self, fixtures: list[Fixture]) -> list[Fixture]:
        """Those on which a test could expect something of the model."""
        self._known = {
            id(f): (f, e) for f, e in zip(fixtures, self.steady.of(fixtures), strict=True)
        }
        for _, expected in self._known.values():
            if expected:
                self._names, self._seen = expected.rows.names, self._seen + 1
                self._unsteady.update(set(self._names) - set(expected.columns))
        return [fixture for fixture, expected in self._known.values() if expected]

    def tell(self, asks: Sequence[Ask], shown: Shown | None = None) -> list[bool]:
        places: dict[Mutant, list[int]] = defaultdict(list)
        for place, (mutant, _) in enumerate(asks):
            places[mutant].append(place)
        found = [False] * len(asks)
        batches: list[list[Mutant]] = [[]]
        for mutant in (each for each in places if each in self._together):
            is_full = sum(len(places[each]) for each in batches[-1]) > MOST_ASKS
            batches += [[]] * is_full
            batches[-1].append(mutant)
        for batch in (each for each in batches if each and self._names):
            own = [place for mutant in batch for place in places[mutant]]
            try:
                for place, told in zip(
                    own, self._switched([asks[n] for n in own], shown), strict=True
                ):
                    found[place] = told
            except (QueryError, TimeoutError):
                if batch[1:]:
                    batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
                else:
                    self._together.discard(batch[0])
        alone = [mutant for mutant in places if mutant not in self._together]
        if shown:  # the caller runs these anyway
            return [
                told or mutant not in self._together
                for told, (mutant, _) in zip(found, asks, strict=True)
            ]
        expected = self._expected([asks[n][1] for mutant in alone for n in places[mutant]])
        for mutant in alone:
            own = [n for n in places[mutant] if expected[id(asks[n][1])]]
            outputs = self._runner.run(self.sql(mutant), [asks[n][1] for n in own])
            for place, rows in zip(own, outputs, strict=True):
                found[place] = differs(expected[id(asks[place][1])], rows)
        return found

    def _expected(self, fixtures: list[Fixture]) -> dict[int, Expected | None]:
        new = {id(each): each for each in fixtures if id(each) not in self._known}
        found = dict(zip(new, self.steady.of(list(new.values())), strict=True))
        return found | {key: expected for key, (_, expected) in self._known.items()}

    def _switched(self, asks: list[Ask], shown: Shown | None) -> list[bool]:
        mutants = list(dict.fromkeys(mutant for mutant, _ in asks))
        numbers = {mutant: n for n, mutant in enumerate(mutants, _SHAKEN + 1)}
        defects = {n: self._defects[mutant] for mutant, n in numbers.items()}
        defects |= {_SHAKEN: self._shaking} if self._shaking else {}
        fixtures = list({id(fixture): fixture for _, fixture in asks}.values())
        places, size = {id(each): n for n, each in enumerate(fixtures)}, len(fixtures)
        # The model, and the runs that must agree with it.
        controls = [(0, _MODEL), *[(0, _SHAKEN)] * bool(self._shaking and not shown)]
        if self.steady.may_vary and not shown:
            controls.append((size, _MODEL))
            fixtures += list(map(backwards, fixtures))
        pairs = [(n + shift, number) for n in range(size) for shift, number in controls]
        pairs += [(places[id(fixture)], numbers[mutant]) for mutant, fixture in asks]
        calm = [name for name in self._names if self._unsteady[name] <= self._seen / 10]
        fickle = [name for name in self._names if self._unsteady[name] < self._seen]
        sql = switched(self._variant, defects, exp.column(CHOICE[1], CHOICE[0]))
        groups = [each for each in (calm, fickle * (fickle != calm)) if each]
        if shown:
            groups = list(map(list, dict.fromkeys(map(tuple, shown.values()))))
        digests = self._runner.digests(self._runner.bound.runnable(sql), fixtures, pairs, groups)

        def tells(place: int, number: int) -> bool:
            model, *others = (digests.get((place + shift, n)) for shift, n in controls)
            if not model or model[0] > MOST_ROWS or any(not e or e[0] != model[0] for e in others):
                return False
            mutant: Sequence[Any] = digests.get((place, number)) or [0] * len(model)
            return any(
                mutant[n] != value and all(each and each[n] == value for each in others)
                for n, value in enumerate(model)
                if not (shown and n) or groups[n - 1] == shown[id(fixtures[place])]
            )

        return [tells(places[id(fixture)], numbers[mutant]) for mutant, fixture in asks]
