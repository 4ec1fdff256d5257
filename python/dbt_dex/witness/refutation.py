"""Search for a few rows that tell two versions of a model apart.

    select id from orders where amount > 25
    select id from orders where amount >= 25

are refuted by one order of 25. That nothing is found proves nothing.

To refute an edit, the search aims at the columns that the edited clauses read. It tries nulls,
repeated rows, ties, unmatched rows, empty parents, and values at and beside each literal of
either version. Fixtures are bred until an edited CTE gives other rows, and then until the
result does.

The rows pass the parents' tests, and no guess from a name binds them. They also agree with what
the parents' SQL proves: its keys, nulls and lists of values, its filters, how one column
follows from others, and the foreign keys that it hands on. What holds only across the rows of
two parents, as when one sums the other, does not bind them. Once a witness is found, one that
the parents really produce takes its place, if a story shows the edit too.

Both versions run on one stopped clock, with the rows in several orders and each tie broken both
ways. Only what stays the same in all those runs is compared, and fractions that agree to six
digits count as equal.

The search ends after 0.7 seconds of CPU in which it gets no further, and after three in all, so
a slow machine may miss what a fast one finds. It does not find an edit that makes a version
fail, or one that takes more than 24 rows of a parent. A model that uses `run_started_at` or
`invocation_id` is not searched.
"""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from dbt_dex.core.errors import CompileError
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import Root
from dbt_dex.sql.clock import FixedClock, reads_clock
from dbt_dex.sql.parse import NotUnderstood
from dbt_dex.witness.allowed import AllowedRows, shared_inputs
from dbt_dex.witness.contrast import Contrast, differ
from dbt_dex.witness.edited import RESULT, EditedClauses
from dbt_dex.witness.embedded import embedded
from dbt_dex.witness.engine import WarehouseEngine
from dbt_dex.witness.hints import Hints
from dbt_dex.witness.inputs import Fixture, InputReader
from dbt_dex.witness.invent import Inventor
from dbt_dex.witness.report import referenced_rows, visible_names
from dbt_dex.witness.runner import FixtureRunner, Output, Record
from dbt_dex.witness.shrink import TRIES, refined, shrinking, size
from dbt_dex.witness.stories.retelling import retold
from dbt_dex.witness.stories.steps import StoryStep
from dbt_dex.witness.stress import Stressor
from dbt_dex.witness.trail import Progress, Trail
from dbt_dex.witness.unit_tests import typed

GENERATIONS, CPU_SECONDS = 12, 0.7
"""A search ends after so many generations, or so long, with no progress."""
MOST_CPU_SECONDS = 3
MOST_JUDGED = 32
_CHANGES_BY_RUN = re.compile(r"run_started_at|invocation_id|modules\.datetime")


@dataclass(frozen=True)
class Refutation:
    """Invented rows that the parents could hold, and what the user's engine makes of them."""

    parents: dict[str, list[Record]]
    """By unique id. A column that is not listed is null."""
    before: list[Record]
    after: list[Record]
    columns: list[str] = field(default_factory=list)
    """Those that differ, each taken alone."""
    referenced: dict[str, list[Record]] = field(default_factory=dict)
    """Rows that the parents' foreign keys need in relations that the model does not read."""
    unchecked_tests: list[str] = field(default_factory=list)
    """The parents' tests that cannot be run on invented rows."""
    clock: str | None = None
    """The moment at which both versions ran, if either reads the clock."""


def refute(
    before: BoundModel, after: BoundModel, reader: InputReader, columns: Sequence[str] | None = None
) -> Refutation | None:
    """Both read the same slot for the same parent. By default, all shared columns are compared."""
    if any(_CHANGES_BY_RUN.search(each.node.raw_code) for each in (before, after)):
        return None  # the two were compiled at different moments
    try:
        return Refuter(before, after, reader, columns).refutation()
    except (NotUnderstood, CompileError):
        return None


class Refuter:
    """Breeds fixtures until the edit shows in the result, then shrinks one and confirms it."""

    def __init__(
        self,
        before: BoundModel,
        after: BoundModel,
        reader: InputReader,
        columns: Sequence[str] | None,
    ) -> None:
        reading, versions = reader.knowledge.reading, (before, after)
        self._reader, self._inputs = reader, shared_inputs(reader, before, after)
        both = replace(
            after, parents=before.parents | after.parents, columns=before.columns | after.columns
        )
        noon = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0)
        clock = FixedClock.at(noon, both.dialect)
        self._clock = str(noon) if any(reads_clock(e.text, e.dialect) for e in versions) else None

        def runnable(sql: str) -> str:
            return both.slots.fill(sql, clock=clock)

        own = FixtureRunner(WarehouseEngine(reading.warehouse, reading.sql), both, self._inputs)
        self._runner = runner = embedded(own, *(runnable(each.text) for each in versions))
        self._contrast = Contrast(runner, versions, runnable, columns)
        edited, hints = EditedClauses(before, after), Hints(after, reading.names.family, before)
        for texts in edited.literals.values() if self._clock else ():
            texts += [str(noon), str(noon.date())]
        hints.used.update(edited.literals)
        self._allowed = AllowedRows(reader, runner, set(hints.used), edited.literals)
        for root, texts in self._allowed.literals.items():
            hints.literals[root] += texts if root in hints.used else []
        self._edited = set(edited.literals)
        self._kept = hints.deciding | self._edited
        self._model = StoryStep(both, self._inputs, hints)
        inventor = Inventor(reading.names, runner, hints)
        self._stressor = Stressor(inventor, edited.literals, edited.counts, both.dialect)
        wanted = {name.lower() for name in before.query.named_selects if name != "*"}
        wanted &= wanted if columns is None else {name.lower() for name in columns}
        names = [name for name in after.query.named_selects if name.lower() in wanted]
        has_steps = runner is not own and (edited.old.keys() & edited.new.keys()) > {RESULT}
        self._trail = Trail(runner, edited, runnable, names) if has_steps else None

    def refutation(self) -> Refutation | None:
        for _, hit in zip(range(TRIES), self._hits(), strict=False):
            for fixture in self._shrunk(hit):
                if found := self._confirmed(fixture):
                    return self._retold(fixture) or found
        return None

    def _confirmed(self, fixture: Fixture) -> Refutation | None:
        found = self._contrast.confirmed(fixture)
        return self._shown(fixture, *found) if found and self._allowed.confirms(fixture) else None

    def _retold(self, witness: Fixture) -> Refutation | None:
        """The same edit, on rows that the parents' own SQL gives."""

        def showing(fixtures: list[Fixture]) -> list[Fixture]:
            hits = self._allowed.passing(self._contrast.telling(fixtures))
            return sorted(hits, key=self._oddness)

        if self._runner is self._runner.warehouse:
            return None
        fixture = retold(self._reader, self._model, witness, self._kept, showing)
        return self._confirmed(fixture) if fixture else None

    def _hits(self) -> Iterator[Fixture]:
        """The plainest fixture of each generation that tells the versions apart."""
        runner, stressor = self._runner, self._stressor
        count = 128 if runner.is_wide else 16
        patience = _Patience(GENERATIONS if runner is not runner.warehouse else GENERATIONS // 2)
        parents, faulty = list[Fixture](), list[tuple[Fixture, list[Root]]]()
        while patience.lasts():
            repaired = stressor.repairs(count * 3 // 4, faulty) if faulty else []
            fixtures = stressor.generation(count - len(repaired), parents)
            if self._trail:
                fixtures, parents = self._followed(self._trail, fixtures + parents, patience)
            hits = sorted(self._contrast.telling(repaired + fixtures, False), key=self._oddness)
            judged = self._allowed.faults(hits)
            if allowed := [fixture for fixture, faults in judged if not faults]:
                # A tie may be all that they show, and a small change may then show more.
                faulty, parents = [], allowed[: MOST_JUDGED // 4] + parents[:MOST_JUDGED]
                yield from self._contrast.telling(allowed[:MOST_JUDGED])[:1]
            elif judged:
                faulty = sorted(judged + faulty, key=lambda each: len(each[1]))[: MOST_JUDGED // 4]
                patience.note("tests passed", (-len(faulty[0][1]),))

    def _followed(
        self, trail: Trail, fixtures: list[Fixture], patience: "_Patience"
    ) -> tuple[list[Fixture], list[Fixture]]:
        """The fixtures whose results may differ, and those to breed from."""
        found = [(p, f) for p, f in zip(trail.progress(fixtures), fixtures, strict=True) if p]
        if not found:
            self._trail = None
            return fixtures, []
        best = max(progress.rank for progress, _ in found)
        patience.note("result" if trail.is_whole else "edit", best)
        if not trail.is_whole and any(progress.differing for progress, _ in found):
            trail.extend()
        return [fixture for progress, fixture in found if progress.is_through], _promising(found)

    def _oddness(self, fixture: Fixture) -> tuple[int, int]:
        """A null that is not needed would look like the cause."""
        nulls = sum(
            any(name not in row for row in fixture.get(slot, ())) for slot, name in self._kept
        )
        return nulls, size(fixture)[0]

    def _shrunk(self, fixture: Fixture) -> Iterator[Fixture]:
        """First with no regard to ties, which is quicker and nearly always enough."""
        keys = ((s, c) for s, each in self._inputs.items() for k in each.facts.keys[:1] for c in k)
        kept, last = self._kept.union(keys), None
        for strict in (False, True):

            def judge(
                offers: dict[None, list[Fixture]], strict: bool = strict
            ) -> dict[None, list[bool]]:
                good = self._allowed.passing(self._contrast.telling(offers[None], strict))
                return {None: [any(each is one for one in good) for each in offers[None]]}

            steps = shrinking(fixture, self._inputs, kept, self._runner.is_wide)
            if (small := refined({None: steps}, judge)[None]) != last:
                yield (last := small)

    def _shown(self, fixture: Fixture, old: Output, new: Output, steady: list[str]) -> Refutation:
        inputs = self._inputs
        names = visible_names(inputs, new.names)
        return Refutation(
            parents={
                node.id: typed(source, fixture[slot], [c for s, c in self._edited if s == slot])
                for slot, source in inputs.items()
                for node in source.nodes
            },
            before=old.records(visible_names(inputs, old.names)),
            after=new.records(names),
            columns=[n for n in names if n.lower() in steady and differ(old, new, [n.lower()])],
            referenced=referenced_rows(inputs, fixture, self._reader),
            unchecked_tests=self._allowed.unchecked,
            clock=self._clock,
        )


class _Patience:
    """Lets a search go on while it gets further."""

    def __init__(self, generations: int) -> None:
        self._generations, self._idle = generations, 0
        self._started = self._advanced = time.thread_time()
        self._best: dict[str, tuple[int, ...]] = {}

    def note(self, measure: str, score: tuple[int, ...]) -> None:
        if measure not in self._best or score > self._best[measure]:
            self._best[measure] = score
            self._idle, self._advanced = 0, time.thread_time()

    def lasts(self) -> bool:
        self._idle += 1
        now = time.thread_time()
        is_late = now - self._advanced > CPU_SECONDS or now - self._started > MOST_CPU_SECONDS
        return self._idle <= self._generations and not is_late


def _promising(found: list[tuple[Progress, Fixture]]) -> list[Fixture]:
    """A few of each of the best kinds, and one that fills each step: two may exclude each other."""
    kinds: dict[Progress, list[Fixture]] = {}
    for progress, fixture in sorted(found, key=lambda each: each[0].rank, reverse=True):
        kinds.setdefault(progress, []).append(fixture)
    best = [each for n, kind in enumerate(kinds.values()) for each in kind[: max(8 - 2 * n, 0)]]
    firsts = {
        place: kind[0] for progress, kind in reversed(kinds.items()) for place in progress.filled
    }
    return list({id(each): each for each in [*best, *firsts.values()]}.values())
