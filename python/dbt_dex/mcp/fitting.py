"""Cut JSON to a number of tokens, and name each cut by its path.

One number caps every list, mapping and text, and bisection finds the largest that fits:

    ["a", "b", ...]  ->  ["a"], {"check/notes": "89 of 90 are not shown, ..."}
"""

import json
import re
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from dbt_dex.runner.commands import COMMANDS

MOST_ITEMS = 300
_WHOLE_LIST = 8
"""So few names stay together, since a part of a key would be taken for the key."""
_WHOLE_MAPPING = 40
_CHARACTERS_AN_ITEM = 400
_TOKEN = re.compile(rb" ?[A-Za-z][a-z]{0,2}|.", re.DOTALL)

_BRIEF = {
    "objects": "id row_count row_count_exact grain error",
    "joins": "child columns parent parent_columns kind confidence orphan_fraction",
    "patches": "node rule path message repair diff changes_rows held_back",
    "mutants": "line operator description status equivalence",
}
"""The fields that stand for such a record in a list."""
_ON_REQUEST = {
    "check/data": {"objects", "joins", "items", "last_mutation", "not_checked"}
    | COMMANDS.keys() - {"diff"},
    "check/data/diff": {"impact", "unaffected", "identical"},
    "diff/data": {"unaffected"},
    "fix/data": {"diff"},
    "hazards/data": {"witnesses"},
    "lineage/data": {"dbml", "mermaid"},
    "map/data": {"rejected_joins"},
}
"""By path, the parts that are bulky, or that repeat what the answer says elsewhere."""


def as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def tokens(value: object) -> int:
    """More than a tokenizer counts: one for up to three letters, and one for any other byte."""
    return len(_TOKEN.findall(as_text(value).encode(errors="replace")))


@dataclass
class Shortened:
    """A value with at most `most` items in each list, and what that leaves out."""

    most: int
    shown: object = None
    left_out: dict[str, str] = field(default_factory=dict)

    def fits(self, room: int) -> bool:
        both = [self.shown, self.left_out]
        return len(as_text(both)) <= 4 * room and tokens(both) <= room

    def of(self, value: object, path: str, start: int = 0) -> object:
        if isinstance(value, str):
            end = self._end(len(value), start, (self.most + 1) * _CHARACTERS_AN_ITEM, path)
            return value[start:end] + (" [cut]" if value[end:] else "")
        if isinstance(value, Mapping):
            end = self._end(len(value), start, max(self.most, _WHOLE_MAPPING), path)
            keys = list(value)[start:end]
            hidden = [key for key in keys if key in _ON_REQUEST.get(path, ()) and value[key]]
            self.left_out |= {f"{path}/{key}": "Not shown." for key in hidden}
            kept = (key for key in keys if key not in hidden)
            return {key: self.of(value[key], f"{path}/{quote(key, safe='')}") for key in kept}
        if not isinstance(value, list):
            return value
        is_key = len(value) <= _WHOLE_LIST and all(len(as_text(each)) < 100 for each in value)
        end = self._end(len(value), start, len(value) if is_key else self.most, path)
        return [self.of(self._brief(value[n], path), f"{path}/{n}") for n in range(start, end)]

    def _end(self, size: int, start: int, most: int, path: str) -> int:
        if (end := min(size, start + most)) < size:
            self.left_out[path] = f"{size - end} of {size} are not shown, from `start` {end}."
        return end

    def _brief(self, record: object, path: str) -> object:
        fields = _BRIEF.get(path.rpartition("/")[2], "").split()
        if not (fields and isinstance(record, Mapping) and record.keys() > set(fields)):
            return record
        self.left_out[f"{path}/N"] = "The other fields of item N, counting from 0."
        return {name: record[name] for name in fields}


def fit(value: object, path: str, room: int, start: int = 0) -> Shortened:
    """As much of `value` as `room` tokens hold, from its item or character `start` on."""

    def cut(most: int) -> Shortened:
        made = Shortened(most)
        made.shown = made.of(value, path, start)
        return made

    too_many = bisect_left(range(MOST_ITEMS + 1), True, key=lambda n: not cut(n).fits(room))
    return cut(too_many - 1) if too_many else Shortened(0, None, {path: "Not shown."})
