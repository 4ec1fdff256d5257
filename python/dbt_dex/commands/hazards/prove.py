"""Search for the few rows on which a suspected fault shows."""

from dataclasses import dataclass
from functools import cached_property
from random import Random

from sqlglot import exp

from dbt_dex.commands.hazards.spans import overlap_queries
from dbt_dex.commands.hazards.suspect import ModelUnderReview, Proof, Suspect
from dbt_dex.profiler.calls import Names
from dbt_dex.witness.inputs import Fixture, InputReader
from dbt_dex.witness.invent import Inventor, Style
from dbt_dex.witness.pool import Breeder
from dbt_dex.witness.runner import Output
from dbt_dex.witness.shrink import shrunk, size

POOLS = 3
"""How many pools of fixtures a suspicion is tried on before it is let go."""
CONFIRMATIONS = 3


@dataclass(frozen=True)
class Witness:
    fixture: Fixture
    result: Output
    compared: list[Output]
    """What the first proof's queries give."""
    right: Output | None


class Prover:
    def __init__(self, model: ModelUnderReview, names: Names, reader: InputReader) -> None:
        self._model, self._runner, self._reader = model, model.runner, reader
        self._inventor = Inventor(names, model.runner)
        self._breeder = Breeder(model.runner, self._inventor, Random(model.bound.node.id))
        self._pools: dict[tuple[str, int], list[Fixture]] = {}
        self._results: dict[tuple[str, int], list[Output | None]] = {}
        self.could_run = False
        """Whether the model has given a row on any fixture, without which silence says nothing."""

    @cached_property
    def other_tests(self) -> tuple[list[Proof], list[str]]:
        """The parents' further tests, and the ids of those that invented rows cannot be put to."""
        queries, unrun = self._reader.other_tests(self._model.bound)
        queries += overlap_queries(self._model, self._inventor.hints.used)
        empty: Fixture = {name: [] for name in self._runner.inputs}
        usable = (sql for sql in queries if self._runner.alone(sql, empty))
        return [Proof([sql], lambda failures: not failures.rows) for sql in usable], unrun

    def witness(self, suspect: Suspect) -> Witness | None:
        for number in range(POOLS):
            pool = self._pool(suspect.style, number)
            hits = list(filter(suspect.admits, self._showing(suspect.proofs, pool, remember=True)))
            # Fewer rows and more nulls pass more tests, so those are asked after shrinking too.
            allowed = hits and self._showing(self.other_tests[0], hits)
            for hit in sorted(allowed or hits, key=self._dullness)[:CONFIRMATIONS]:
                proofs = suspect.proofs + (self.other_tests[0] if allowed else [])
                if found := self._confirmed(suspect, self._shrunk(suspect, proofs, hit)):
                    return found
        return None

    def _dullness(self, fixture: Fixture) -> tuple[object, ...]:
        """A zero hides what a total loses or gains, and a null key looks like the cause."""
        rows = [(slot, row) for slot, each in fixture.items() for row in each]
        deciding = self._inventor.hints.deciding
        nulls = {(s, c) for s, c in deciding for slot, row in rows if s == slot and c not in row}
        return any("0" in row.values() for _, row in rows), len(nulls), size(fixture)

    def _pool(self, style: Style, number: int) -> list[Fixture]:
        if (key := (repr(style), number)) not in self._pools:
            pool = self._pools[key] = self._breeder.pool(style)
            results = self._run(self._model.sql, pool, remember=True)
            self.could_run |= any(each and each.rows for each in results)
            if self._model.steady is None and self._model.query.find(
                exp.Rand, exp.Uuid, exp.Anonymous
            ):
                pairs = zip(results, self._runner.run(self._model.sql, pool), strict=True)
                both = [(a, b) for a, b in pairs if a and b]
                # Together, since a random rank gives the same numbers each time, to other rows.
                steady = self._model.steady = []
                for name in both[0][0].names if both else ():
                    steady += [name] * (not any(a.differs(b, [*steady, name]) for a, b in both))
        return self._pools[key]

    def _run(self, sql: str, fixtures: list[Fixture], remember: bool) -> list[Output | None]:
        if not remember:
            return self._runner.run(sql, fixtures)
        if (sql, id(fixtures)) not in self._results:
            self._results[sql, id(fixtures)] = self._runner.run(sql, fixtures)
        return self._results[sql, id(fixtures)]

    def _showing(
        self, proofs: list[Proof], fixtures: list[Fixture], remember: bool = False
    ) -> list[Fixture]:
        for proof in proofs:
            if not fixtures:
                break
            outputs = [
                self._run(sql, fixtures, remember)
                for sql in proof.queries[: -1 if proof.backwards else None]
            ]
            if proof.backwards:
                outputs.append(self._runner.run(proof.queries[-1], list(map(_reversed, fixtures))))
            rows = zip(fixtures, *outputs, strict=True)
            fixtures, remember = (
                [f for f, *found in rows if all(found) and proof.shows(*found)],
                False,
            )
        return fixtures

    def _shrunk(self, suspect: Suspect, proofs: list[Proof], fixture: Fixture) -> Fixture:
        def holds(fixtures: list[Fixture]) -> list[bool]:
            good = set(map(id, self._showing(proofs, fixtures)))
            return [id(each) in good for each in fixtures]

        model, hints = self._model, self._inventor.hints
        is_query = isinstance(suspect.place, exp.Query)
        place = suspect.place.find_ancestor(exp.AggFunc) or suspect.place.parent or suspect.place
        place = suspect.place if isinstance(place, exp.Select | exp.Alias) else place
        keys = ((s, c) for s, each in model.inputs.items() for k in each.facts.keys[:1] for c in k)
        kept = hints.deciding.union(keys, () if is_query else model.origins.roots(place))
        return shrunk(fixture, model.inputs, holds, kept, self._runner.is_wide)

    def _confirmed(self, suspect: Suspect, fixture: Fixture) -> Witness | None:
        """By plain statements over this one fixture, as a build would run them."""
        outputs, known, runner = [], dict[str, Output](), self._runner
        for proof in suspect.proofs + self.other_tests[0]:
            given = [fixture] * len(proof.queries)
            given[-1] = _reversed(fixture) if proof.backwards else fixture
            found = [each for each in map(runner.alone, proof.queries, given) if each]
            if len(found) < len(given) or not proof.shows(*found):
                return None
            outputs.append(found)
            known = dict(zip(proof.queries[::-1], found[::-1], strict=True)) | known
        result = known.get(self._model.sql) or runner.alone(self._model.sql, fixture)
        right = suspect.right and (known.get(suspect.right) or runner.alone(suspect.right, fixture))
        return Witness(fixture, result, outputs[0], right or None) if result else None


def _reversed(fixture: Fixture) -> Fixture:
    return {name: rows[::-1] for name, rows in fixture.items()}
