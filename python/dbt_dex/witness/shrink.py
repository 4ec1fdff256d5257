"""Make a fixture as small as it can be while it still shows something."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Generator, Mapping
from functools import partial
from itertools import islice
from random import Random
from string import ascii_uppercase
from typing import TypeVar

from dbt_dex.core.phrases import is_id
from dbt_dex.semantics.column_origins import Root
from dbt_dex.witness.inputs import Fixture, Input, is_valid

Cut = tuple[str, int | str]
"""A slot, and the place of a row or the name of a column."""
Steps = Generator[list[Fixture], list[bool], Fixture]
"""Offers simpler fixtures, is told which of them still show the fault, and returns the last."""
Goal = TypeVar("Goal")
TRIES = 3
"""Fixtures that are shrunk for one goal before it is given up."""
_ID = re.compile(r"(?i)(^|_)id$")
GUESSES = 24
"""Random sets of rows that are cut at once, where fixtures come cheap."""


def size(fixture: Fixture) -> tuple[int, int]:
    rows = [row for each in fixture.values() for row in each]
    return len(rows), sum(map(len, rows))


def refined(
    steps: Mapping[Goal, Steps],
    judge: Callable[[dict[Goal, list[Fixture]]], Mapping[Goal, list[bool]]],
) -> dict[Goal, Fixture]:
    """Take all to their end at the same pace, so that each round is one question to `judge`."""
    offers, small = {goal: next(each) for goal, each in steps.items()}, {}
    while offers:
        for goal, answers in judge(offers).items():
            try:
                offers[goal] = steps[goal].send(answers)
            except StopIteration as end:
                small[goal] = end.value
                del offers[goal]
    return small


def smallest(steps: Steps, good: Callable[[list[Fixture]], Container[int]]) -> Fixture:
    """`refined` for one goal. `good` gives the places of the offers that still show it."""

    def judge(offers: dict[None, list[Fixture]]) -> dict[None, list[bool]]:
        places = good(offers[None])
        return {None: [place in places for place in range(len(offers[None]))]}

    return refined({None: steps}, judge)[None]


def shrinking(
    fixture: Fixture, inputs: dict[str, Input], kept: Collection[Root], wide: bool
) -> Steps:
    """Rows go first, so that no null takes the place of a missing row. `kept` columns stay."""
    required = {(name, column) for name, each in inputs.items() for column in each.required}
    allows = partial(is_valid, inputs)
    small = yield from fewer_rows(fixture, allows, wide)
    small = yield from fewer_columns(small, required.union(kept), allows, wide)
    if (tidy := _renumbered(small)) != small and allows(tidy) and (yield [tidy])[0]:
        return tidy
    return small


def fewer_rows(fixture: Fixture, allows: Callable[[Fixture], bool], wide: bool) -> Steps:
    by_id: dict[object, set[Cut]] = defaultdict(set)
    for name, rows in fixture.items() if wide else ():
        for place, row in enumerate(rows):
            for key in [name, *(cell for cell in row.items() if is_id(cell[0]))]:
                by_id[key].add((name, place))
    return _cutting(fixture, _rows(fixture), list(by_id.values()), allows, wide)


def fewer_columns(
    fixture: Fixture, kept: Collection[Root], allows: Callable[[Fixture], bool], wide: bool
) -> Steps:
    """And without the rows that only those columns needed."""
    columns = {(name, column) for name, rows in fixture.items() for row in rows for column in row}
    return _cutting(fixture, [*sorted(columns.difference(kept)), *_rows(fixture)], [], allows, wide)


def _rows(fixture: Fixture) -> list[Cut]:
    return [(name, place) for name, rows in fixture.items() for place in range(len(rows))]


def _cutting(
    fixture: Fixture,
    cuts: list[Cut],
    sets: list[set[Cut]],
    allows: Callable[[Fixture], bool],
    wide: bool,
) -> Steps:
    """Each round tries every cut alone, and those that worked alone in the last one together."""
    if not cuts:
        yield []  # there is always a first offer
    rng, done = Random(0), set[Cut]()

    def guesses(among: list[Cut]) -> list[set[Cut]]:
        """All of them, and all but a few."""
        spared = (rng.sample(among, rng.randint(1, -(-len(among) // 2))) for _ in among * 2)
        return [set(among), *map(set(among).difference, islice(spared, GUESSES if wide else 0))]

    sets = sets + guesses(cuts)
    while cuts:
        tried = dict.fromkeys(map(frozenset, [*({each} for each in cuts), *filter(None, sets)]))
        made = [(each, _without(fixture, done | each)) for each in tried]
        made = [(each, f) for each, f in made if any(f.values()) and allows(f)]
        told = dict(zip((each for each, _ in made), (yield [f for _, f in made]), strict=True))
        if not (good := [pair for pair in made if told[pair[0]]]):
            break
        done |= min(good, key=lambda pair: size(pair[1]))[0]
        # What mattered stays. A row that its children need may go once they have.
        cuts = [each for each in cuts if each not in done and told.get(frozenset([each]), True)]
        sets = [set(cuts[:n]) for n in range(2, len(cuts))] + guesses(cuts)
    return _without(fixture, done)


def _renumbered(fixture: Fixture) -> Fixture:
    """`order_4` and `order_9` become `order_1` and `order_2`, and so do numeric ids."""
    values = sorted({value for rows in fixture.values() for row in rows for value in row.values()})
    seen, names = Counter[str](), {}
    for value in values:
        if match := re.fullmatch(r"([a-z_]+_)\d+", value):
            seen[match[1]] += 1
            names[value] = f"{match[1]}{seen[match[1]]}"
        elif match := re.fullmatch(r"([A-Z][a-z ]* )[A-L]", value):
            names[value] = match[1] + ascii_uppercase[seen[match[1]]]
            seen[match[1]] += 1
    cells = (cell for rows in fixture.values() for row in rows for cell in row.items())
    ids = {value for column, value in cells if _ID.search(column) and value.lstrip("-").isdecimal()}
    numbers = {value: str(n) for n, value in enumerate(sorted(ids, key=int), 1)}
    return {
        name: [
            {c: (numbers | names if _ID.search(c) else names).get(v, v) for c, v in row.items()}
            for row in rows
        ]
        for name, rows in fixture.items()
    }


def _without(fixture: Fixture, cuts: set[Cut]) -> Fixture:
    return {
        name: [
            {column: value for column, value in row.items() if (name, column) not in cuts}
            for place, row in enumerate(rows)
            if (name, place) not in cuts
        ]
        for name, rows in fixture.items()
    }
