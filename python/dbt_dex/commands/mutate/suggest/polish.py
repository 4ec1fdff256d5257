"""Make a small fixture plausible, as far as it then still shows its defect."""

import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from itertools import permutations

from dbt_dex.analysis.fixtures.domains import NUMBERS, near
from dbt_dex.analysis.fixtures.inputs import Fixture, is_valid
from dbt_dex.analysis.fixtures.invent import Inventor
from dbt_dex.project.manifest import Project

Spot = tuple[str, int, str]
"""A slot, the place of a row and the name of a column."""
ROUNDS = 4
MOST_OFFERS = 48
_COMPARED = re.compile(r"(?i)(\w+)\)?\s*(?:=|in\s*\()\s*((?:'[\w -]+'\s*,?\s*)+)")
_PLACEHOLDER = re.compile(r"[a-z_]+_\d+")


def vocabulary(project: Project) -> dict[str, list[str]]:
    """By a column's name, the texts that the project's models compare it with."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for _, node in sorted(project.nodes.items()):
        for name, texts in _COMPARED.findall(node.raw.get("raw_code", "")):
            for text in re.findall(r"'(.+?)'", texts):
                found[name.lower()] |= dict.fromkeys(near(text, "string"))
    return {name: list(texts) for name, texts in found.items()}


class Polisher:
    def __init__(self, inventor: Inventor, words: Mapping[str, list[str]]) -> None:
        self._inventor, self._inputs, self._words = inventor, inventor.inputs, words

    def polishing(self, fixture: Fixture) -> Generator[list[Fixture], list[bool], Fixture]:
        """Offers fixtures with one odd value changed, and is told which of them still show it."""
        for _ in range(ROUNDS):
            odd = list(self._oddities(fixture))
            changed = (
                _with(fixture, spot, value)
                for spot in dict.fromkeys(odd)
                for value in self._inventor.values(spot[0], spot[2])
            )
            better = [f for f in changed if self.oddness(f) < len(odd) and self._is_valid(f)]
            offers = sorted(better, key=self.oddness)[:MOST_OFFERS]
            if not offers or True not in (told := (yield offers)):
                break
            fixture = offers[told.index(True)]
        named = self._named(fixture)
        if named != fixture and self._is_valid(named) and (yield [named])[0]:
            return named
        return fixture

    def _is_valid(self, fixture: Fixture) -> bool:
        return is_valid(self._inputs, fixture)

    def oddness(self, fixture: Fixture) -> int:
        return sum(1 for _ in self._oddities(fixture))

    def _oddities(self, fixture: Fixture) -> Iterator[Spot]:
        """The cells that a reader would stumble over, each as often as it is odd."""
        for name, rows in fixture.items():
            cells, filled = self._inputs[name].cells, {column for row in rows for column in row}
            table = self._inputs[name].nodes[0].name.lower()
            own = [c for c in cells if re.search(r"(?i)(^|_)id$", c)][:1]
            own = [c for c in own if c.lower().removesuffix("id").strip("_") in table]
            for place, row in enumerate(rows):
                odd = sorted(filled - row.keys())
                odd += [c for c, v in row.items() if cells[c].family in NUMBERS and float(v) <= 0]
                for start, end in self._inventor.spans(name):
                    if start in row and end in row:
                        ends = [(len(row[each]), row[each]) for each in (end, start)]
                        odd += [start, end] * ((ends[0] <= ends[1]) + (ends[0] < ends[1]))
                times = [column for column in row if cells[column].family == "timestamp"]
                for birth, other in permutations(times, 2):
                    if "created" in birth.lower() and "created" not in other.lower():
                        odd += [birth, other] * (row[other] < row[birth])
                odd += times * (row in rows[:place])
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


def _with(fixture: Fixture, spot: Spot, value: str) -> Fixture:
    name, place, column = spot
    rows = [row | {column: value} if n == place else row for n, row in enumerate(fixture[name])]
    return fixture | {name: rows}
