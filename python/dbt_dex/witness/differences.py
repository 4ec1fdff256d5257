"""Search stories for those that tell a model from other versions of it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from random import Random

from dbt_dex.core.phrases import plural
from dbt_dex.core.progress import progress
from dbt_dex.mutation.reads import Reads
from dbt_dex.witness.comparer import Alternative, Ask, VariantComparer
from dbt_dex.witness.inputs import Fixture
from dbt_dex.witness.shown import oddness
from dbt_dex.witness.shrink import size
from dbt_dex.witness.stories.book import StoryBook
from dbt_dex.witness.stories.plot import Plot
from dbt_dex.witness.stories.steps import Steps, Story, StoryStep

STORIES = 60
"""For one model in one round, where an engine takes many at once."""
FIRST_TRIED, MANY_PAIRS = 24, 2000
"""Most alternatives are told by one of so many, and need not be tried on the rest."""
HITS = 3
"""The fixtures that are kept for each alternative."""
FEW_ALTERNATIVES = 120
"""With no more, each is tried on every story."""
GROUPS = 4
"""How many different sets of stable columns one round compares."""


@dataclass(eq=False)
class Example:
    """What a story gives a model, and the columns of the result that never vary on it."""

    story: Story
    book: StoryBook
    fixture: Fixture
    columns: tuple[str, ...]
    result_rows: int

    @cached_property
    def oddness(self) -> tuple[int, int]:
        odd = oddness(self.fixture)
        rows_in_all = size(self.fixture)[0]
        return 2 * odd // max(rows_in_all, 1) + self.result_rows // 6, rows_in_all


class DifferenceSearch:
    """Looks for all of a model's alternatives at once, in rounds that other models share."""

    def __init__(
        self,
        step: StoryStep,
        reads: Reads,
        comparer: VariantComparer,
        others: list[Alternative],
        groups: list[list[Alternative]],
    ) -> None:
        """One story is best that tells all of a group, which may hold more than `others`."""
        self.step, self._reads, self._comparer = step, reads, comparer
        self._rng = Random(step.bound.node.id)
        self.hits: dict[Alternative, list[Example]] = {each: [] for each in others}
        self._groups = groups if sum(map(len, groups)) <= FEW_ALTERNATIVES else []
        self.tells: dict[Example, set[Alternative]] = {}
        """For each, all that it tells. Only where the alternatives are few."""
        self.working: list[Example] = []
        self._seen: set[str] = set()
        self._stable, self._rounds = Counter[tuple[str, ...]](), 0
        self.idle = 0
        """The stories since one told a further alternative."""

    @property
    def untold(self) -> list[Alternative]:
        return [other for other, hits in self.hits.items() if not hits]

    def _gaps(self) -> list[tuple[Example, Alternative]]:
        """The best story for each small group, with what it does not tell yet."""
        found = []
        for group in (each for each in self._groups if self.tells and len(each) <= 12):
            best = max(self.tells, key=lambda each: len(self.tells[each].intersection(group)))
            if not self.tells[best].isdisjoint(group):
                found += [(best, other) for other in group if other not in self.tells[best]]
        return found

    @property
    def is_done(self) -> bool:
        return not (self.untold or self._gaps())

    @property
    def is_far_off(self) -> bool:
        """Whether so much is untold that a whole part of the model has had no rows."""
        return len(self.untold) > max(len(self.hits) / 3, 4)

    @property
    def had_rows(self) -> bool:
        """Whether the model gave rows on any story that a test could expect."""
        return bool(self.working)

    def propose(self, book: StoryBook, number: int) -> list[Story]:
        """New ones, and variations of those that told a neighbour of what is still untold."""
        rng, untold = self._rng, self.untold
        working = [each for each in self.working if each.book is book][-STORIES:]
        stories = [book.fresh(rng, self.step) for _ in range(number // 4 if working else number)]
        told = [(_line(o), e) for o, hits in self.hits.items() for e in hits if e.book is book]
        gaps = [each for each in self._gaps() if each[0].book is book]
        while len(stories) < number:
            if gaps and (not untold or rng.random() < 0.4):
                start, other = rng.choice(gaps)
            else:
                other = rng.choice(untold or list(self.hits))
                near = sorted(told, key=lambda each: abs(each[0] - _line(other)))[:12]
                start = rng.choice(near)[1] if near and rng.random() < 0.6 else rng.choice(working)
            aim = self._reads.read(other.node.parent or other.node)
            stories.append(book.varied(rng, self.step, start.story, sorted(aim)))
        return stories

    def judge(self, book: StoryBook, stories: list[Story]) -> None:
        """The stories have been carried."""
        new: list[tuple[Story, Fixture]] = []
        for story, given in zip(stories, book.fixtures(self._rng, self.step, stories), strict=True):
            if given and any(given.values()) and (text := repr(given)) not in self._seen:
                self._seen.add(text)
                new.append((story, given))
        before, self._rounds = len(self.untold), self._rounds + 1
        if len(self.working) >= FIRST_TRIED:  # by now it is known which columns are stable
            choices = [c for c, _ in self._stable.most_common(GROUPS)]
            choices = [choices[0], max(choices, key=len)]
            found = [Example(s, book, f, self._rng.choice(choices), 0) for s, f in new]
            self.working += self._tell(found, is_stable=False)
        else:
            found = sorted(self._with_rows(book, new), key=lambda each: each.oddness)
            cut = FIRST_TRIED if len(found) * before > MANY_PAIRS else len(found)
            self._tell(found[:cut], is_stable=True)
            self._tell(found[cut:], is_stable=True)
            self.working += found
        self.idle = 0 if len(self.untold) < before else self.idle + len(stories)

    def _with_rows(self, book: StoryBook, new: list[tuple[Story, Fixture]]) -> Iterator[Example]:
        found = self._comparer.stable.of([fixture for _, fixture in new])
        self._stable.update(tuple(each.columns) for each in found if each)
        common = [columns for columns, _ in self._stable.most_common(GROUPS)]
        for (story, fixture), expected in zip(new, found, strict=True):
            fitting = (each for each in common if expected and {*each} <= {*expected.columns})
            if expected and (columns := max(fitting, key=len, default=None)):
                names, rows = expected.rows.names, expected.rows.rows
                cells = (cell for row in rows for cell in zip(names, row, strict=True))
                self._comparer.floats.update(n for n, value in cells if isinstance(value, float))
                yield Example(story, book, fixture, columns, len(rows))

    def _tell(self, examples: list[Example], is_stable: bool) -> list[Example]:
        """Gives those on which the model has stable rows."""
        untold = self.untold
        others = list(dict.fromkeys([*untold, *(o for group in self._groups for o in group)]))
        if self._rounds > 2:  # one that cannot share a statement is asked less often
            shared = self._comparer.switchable
            others = [o for o in others if o in shared or (o in untold and self._rounds % 3 == 0)]
        asks = [Ask(each.fixture, others, each.columns) for each in examples] if others else []
        answers = zip(examples, self._comparer.ask(asks, is_stable), strict=False)
        told = {example: answer for example, answer in answers if answer}
        for example, answer in told.items():
            example.result_rows = answer.rows
            if self._groups:
                self.tells[example] = answer.told
        lucky = [
            e for e, answer in told.items() if not (is_stable or answer.told.isdisjoint(untold))
        ]
        again = self._comparer.stable.of([each.fixture for each in lucky], strict=True)
        for example, expected in zip(
            lucky, again, strict=True
        ):  # a tie would seem to tell anything
            if not expected or not {*example.columns} <= {*expected.columns}:
                del told[example]
                self.tells.pop(example, None)
        best = sorted(told, key=lambda each: (each.oddness[0], -len(told[each].told)))
        for other in untold:
            self.hits[other] = [each for each in best if other in told[each].told][:HITS]
        return list(told)


def _line(other: Alternative) -> int:
    return next((each.meta["line"] for each in other.node.walk() if "line" in each.meta), 0)


def search_together(steps: Steps, searches: list[DifferenceSearch], patience: int) -> None:
    """Each goes on until `patience` stories in a row, from either start, tell nothing further."""
    knowledge = steps.knowledge
    words = steps.reader.words
    from_sources = StoryBook(steps, Plot(steps, [each.step for each in searches]), words)
    books = {each: from_sources for each in searches if each.untold}
    rounds = count(1)
    while books:
        progress(f"inventing stories for {plural(len(books), 'model')}, round {next(rounds)}")
        told = {s: s.propose(book, min(STORIES, patience)) for s, book in books.items()}
        steps.carry((story, books[s].above(s.step)[1]) for s in books for story in told[s])
        longest = sorted(books, key=lambda each: -len(each.untold))
        knowledge.reading.warehouse.each(lambda s: s.judge(books[s], told[s]), longest)  # noqa: B023
        for search, book in list(books.items()):
            for story in told[search]:
                book.remember(search.step, story)
            is_deep = any(book.carried_parents(each) for each in book.carried_parents(search.step))
            if search.is_done or search.idle >= patience * (2 if search.is_far_off else 1):
                del books[search]
                if search.untold and is_deep and book is from_sources:
                    books[search] = StoryBook(steps, Plot(steps, [search.step], 1), words)
                    search.idle = 0
