"""Make a small fixture plausible, as far as it then still shows its defect."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress, islice, permutations
from operator import itemgetter

from dbt_dex.project.manifest import Project
from dbt_dex.witness.domains import NUMBERS, near
from dbt_dex.witness.inputs import Fixture, Input, is_valid
from dbt_dex.witness.invent import Inventor
from dbt_dex.witness.shrink import Steps

Spot = tuple[str, int, str]
"""A slot, the place of a row and the name of a column."""
NewValue = tuple[list[Spot], str]
"""Cells of one column, and their new value."""
ROUNDS = 4
MOST_OFFERS = 48
_COMPARED = re.compile(r"(?i)(\w+)\)?\s*(?:=|in\s*\()\s*((?:'[\w -]+'\s*,?\s*)+)")
_PLACEHOLDER = re.compile(r"[a-z_]+_\d+")


def vocabulary(project: Project) -> dict[str, list[str]]:
    """By a column's name, the texts that the project's models compare it with."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for _, node in sorted(project.nodes.items()):
        for name, texts in _COMPARED.findall(node.raw_code):
            for text in re.findall(r"'(.+?)'", texts):
                found[name.lower()] |= dict.fromkeys(near(text, "string"))
    return {name: list(texts) for name, texts in found.items()}


class Polisher:
    """Offers plausible values for the cells that a reader would stumble over."""

    def __init__(
        self, inventor: Inventor, tested: dict[str, Input], words: Mapping[str, list[str]]
    ) -> None:
        self._inventor, self._words = inventor, words
        self.inputs = {n: replace(e, known=tested[n].known) for n, e in inventor.inputs.items()}
        """Rows keep the keys that they were invented with, but may omit what no test requires."""

    def polishing(self, fixture: Fixture) -> Steps:
        """Offers fixtures with odd values changed, and is told which of them still show it."""
        further: list[Fixture] = []
        for _ in range(ROUNDS):
            oddness, changes = self.oddness(fixture), list(self._changes(fixture))
            changed = [_with(fixture, change) for change in changes]
            rated = zip(map(self.oddness, changed), changed, changes, strict=True)
            better = sorted((each for each in rated if each[0] < oddness), key=itemgetter(0))
            valid = list(islice((each for each in better if self._is_valid(each[1])), MOST_OFFERS))
            offers = further + [each[1] for each in valid]
            if not offers or True not in (told := (yield offers)):
                break
            fixture = offers[told.index(True)]
            harmless = compress(valid, told[len(further) :])
            further = self._together(fixture, [each[2] for each in harmless])
        named = self._named(fixture)
        if named != fixture and self._is_valid(named) and (yield [named])[0]:
            return named
        return fixture

    def _changes(self, fixture: Fixture) -> Iterator[NewValue]:
        """Of one cell, and of the cells that it has to stay equal to."""
        for spot in dict.fromkeys(self._oddities(fixture)):
            name, place, column = spot
            rows, old = fixture[name], fixture[name][place].get(column)
            alike = [(name, n, column) for n, row in enumerate(rows) if row.get(column) == old]
            for spots in [[spot], alike] if alike[0] == spot and alike[1:] else [[spot]]:
                yield from ((spots, value) for value in self._inventor.values(name, column))

    def _together(self, fixture: Fixture, changes: list[NewValue]) -> list[Fixture]:
        """Ever more of the changes at once, the last first."""
        steps = [fixture]
        for change in changes:
            changed = _with(steps[0], change)
            if self.oddness(changed) < self.oddness(steps[0]) and self._is_valid(changed):
                steps.insert(0, changed)
        return steps[:-1]

    def _is_valid(self, fixture: Fixture) -> bool:
        return is_valid(self.inputs, fixture)

    def oddness(self, fixture: Fixture) -> int:
        return sum(1 for _ in self._oddities(fixture))

    def _oddities(self, fixture: Fixture) -> Iterator[Spot]:
        """The cells that a reader would stumble over, each as often as it is odd."""
        for name, rows in fixture.items():
            cells, filled = self.inputs[name].cells, {column for row in rows for column in row}
            table = self.inputs[name].nodes[0].name.lower()
            ids = (c for c in cells if re.search(r"(?i)(^|_)id$", c))
            own = [c for c in ids if c.lower().removesuffix("id").strip("_") in table][:1]
            for place, row in enumerate(rows):
                odd = sorted(filled - row.keys())
                odd += [c for c, v in row.items() if cells[c].family in NUMBERS and float(v) <= 0]
                for start, end in self._inventor.spans(name):
                    if start in row and end in row:
                        ends = [(len(row[each]), row[each]) for each in (end, start)]
                        if ends[0] <= ends[1]:
                            odd += [start, end]
                        if ends[0] < ends[1]:  # to end before the start is twice as odd
                            odd += [start, end]
                times = [column for column in row if cells[column].family == "timestamp"]
                for birth, other in permutations(times, 2):
                    is_birth = "created" in birth.lower() and "created" not in other.lower()
                    if is_birth and row[other] < row[birth]:
                        odd += [birth, other]
                if row in rows[:place]:
                    odd += times
                # Rows should differ in their own id, and in no text that does not matter.
                odd += [
                    c for c in row if c in own and any(r.get(c) == row[c] for r in rows[:place])
                ]
                unlike = (c for c, v in row.items() if c not in own and v != rows[0].get(c, v))
                odd += [c for c in unlike if _PLACEHOLDER.fullmatch(row[c])]
                yield from ((name, place, column) for column in odd)

    def _named(self, fixture: Fixture) -> Fixture:
        """`metric_1` becomes a text that other models know for that column."""
        cells = [cell for rows in fixture.values() for row in rows for cell in row.items()]
        meant = set[str]().union(*self._inventor.hints.literals.values())
        taken = meant.union(value for _, value in cells)
        names: dict[str, str] = {}
        for column, value in cells:
            if value not in names and value not in meant and _PLACEHOLDER.fullmatch(value):
                free = (each for each in self._words.get(column.lower(), []) if each not in taken)
                taken.add(names.setdefault(value, next(free, value)))
        return {
            name: [{c: names.get(v, v) for c, v in row.items()} for row in rows]
            for name, rows in fixture.items()
        }


def _with(fixture: Fixture, change: NewValue) -> Fixture:
    spots, value = change
    name, _, column = spots[0]
    rows = enumerate(fixture[name])
    return fixture | {
        name: [r | {column: value} if (name, n, column) in spots else r for n, r in rows]
    }
