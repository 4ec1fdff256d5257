"""Make a fixture as small as it can be while it still shows something."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Mapping
from random import Random
from string import ascii_uppercase
from typing import TypeVar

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


def shrinking(
    fixture: Fixture, inputs: dict[str, Input], kept: Collection[Root], wide: bool
) -> Steps:
    """Each round tries every cut alone, and those that worked alone in the last one together.

    Rows go first, so that a null does not take the place of a missing row. `kept` columns stay.
    """
    rows: list[Cut] = [(name, n) for name, each in fixture.items() for n in range(len(each))]
    columns: list[Cut] = [
        (name, column)
        for name, each in fixture.items()
        for column in sorted({c for row in each for c in row} - inputs[name].required)
        if (name, column) not in kept
    ]
    done: set[Cut] = set()
    if not rows:
        yield []  # there is always a first offer
    rng = Random(0)
    for cuts in (rows, columns):
        guesses = min(len(cuts), GUESSES) if wide else 0
        sets = [set(rng.sample(cuts, rng.randint(1, len(cuts)))) for _ in range(guesses)]
        sets.append(set(cuts))
        while cuts:
            tried = [{cut} for cut in cuts] + sets
            made = [(each, _without(fixture, done | each)) for each in tried]
            made = [(each, f) for each, f in made if any(f.values()) and is_valid(inputs, f)]
            told = yield [f for _, f in made]
            good = [pair for pair, ok in zip(made, told, strict=True) if ok]
            if not good:
                break
            done |= min(good, key=lambda pair: size(pair[1]))[0]
            alone = [cut for each, _ in good if len(each) == 1 for cut in each - done]
            # A row that its children need may go once they have. A column that mattered stays.
            cuts = [cut for cut in cuts if cut not in done and (cut in alone or cut in rows)]
            sets = [set(alone[:n]) for n in range(2, len(alone) + 1)]
    small = _without(fixture, done)
    if (tidy := _renumbered(small)) != small and is_valid(inputs, tidy) and (yield [tidy])[0]:
        return tidy
    return small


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
