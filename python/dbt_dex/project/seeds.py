"""The kinds of value in each column of a seed, which decide its types. No value is kept."""

import csv
import hashlib
import io
import re
from datetime import datetime
from typing import TypedDict

from dbt_dex.project.manifest import Node
from dbt_dex.sql.conversions import DIVISOR
from dbt_dex.sql.types import Type

RAGGED = "malformed rows"
_FORMS = {
    "boolean": r"(?i)true|false",
    "decimal": r"-?\d*\.\d+",
    "date": r"\d{4}-\d\d-\d\d",
    "timestamp": r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d",
    "ISO timestamp": r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-][\d:]+)?",
    # dbt reads such as `1,000`, `5%` and `1e3` as numbers, and a warehouse may not.
    "formatted number or date": r"(?i)(?=.*\d)[\W\d_etz]+|[+-]?(nan|inf|infinity)",
}
_PATTERNS = [(kind, re.compile(form)) for kind, form in _FORMS.items()]
_CASTABLE = {
    "boolean": {"boolean"},
    **{name: {"date", "timestamp"} for name in ("date", "datetime", "timestamp", "timestamptz")},
}
_LARGEST = {"tinyint": 2**7 - 1, "smallint": 2**15 - 1, "int": 2**31 - 1, "bigint": 2**63 - 1}
_FEWEST_DIGITS = 10
"""Before the point, in any warehouse's decimal of no stated size."""


class SeedColumn(TypedDict):
    """What is known of a column of a seed's file, without its values."""

    kinds: list[str]
    width: int
    """The length of its longest value."""
    digest: str
    """Of all its values, in order."""


def seed_values(node: Node, content: str | None) -> dict[str, list[str]] | None:
    """Each column's cells. None if the file is not the one that dbt parsed, or is not CSV."""
    header, *rows = _rows(node, content) or [[]]
    cells = {n: [cell for row in rows for cell in row[i : i + 1]] for i, n in enumerate(header)}
    return cells or None


def seed_columns(node: Node, content: str | None) -> dict[str, SeedColumn] | None:
    if not (columns := seed_values(node, content)):
        return None
    is_ragged = len({len(row) for row in _rows(node, content)}) > 1
    mixes_line_ends = len(set(re.findall(r"\r\n|\n", content or ""))) > 1  # DuckDB refuses that
    faults = {RAGGED} if is_ragged or mixes_line_ends else set()
    return {
        name: SeedColumn(
            kinds=sorted({*map(_kind, _filled(cells)), *faults}),
            width=max((len(cell.strip()) for cell in cells), default=0),
            digest=hashlib.sha256(repr(cells).encode()).hexdigest()[:16],
        )
        for name, cells in columns.items()
    }


def all_fit(cells: list[str], to: Type) -> bool:
    """Whether every cell provably survives a cast to this type."""
    values = _filled(cells)
    kinds = set(map(_kind, values))
    if to.family == "text":
        return all(len(cell) <= size for cell in cells for size in to.sizes)
    if to.family != "number":
        return kinds <= _CASTABLE.get(to.base, set())
    if not kinds <= {"integer", "big integer", "decimal"}:
        return False
    if to == DIVISOR:
        return all(map(float, values))
    if to.base in _LARGEST:
        return "decimal" not in kinds and all(abs(int(v)) <= _LARGEST[to.base] for v in values)
    digits = to.sizes[0] - to.sizes[-1] if to.base == "decimal" and to.sizes else _FEWEST_DIGITS
    return to.base == "double" or all(abs(float(v)) <= 10**digits - 0.5 for v in values)


def _rows(node: Node, content: str | None) -> list[list[str]]:
    text = io.StringIO(content or "", newline="")
    try:
        return list(filter(None, csv.reader(text, delimiter=node.config.get("delimiter") or ",")))
    except (csv.Error, TypeError, ValueError):
        return []


def _filled(cells: list[str]) -> set[str]:
    return {cell.strip() for cell in cells if cell.strip().lower() not in ("", "null")}


def misfits(old: SeedColumn, new: SeedColumn, declared: Type | None) -> list[str]:
    """The new kinds of value that a column made for the old ones does not provably hold."""
    fits = set(old["kinds"]) or {"integer"}
    if declared.family == "text" if declared else "text" in fits:
        fits |= set(new["kinds"]) - {RAGGED}
    elif declared.base in ("double", "decimal") if declared else "decimal" in fits:
        fits |= {"integer", "big integer", "decimal"}
    elif declared and declared.base == "bigint":
        fits |= {"integer", "big integer"}
    narrow = declared and (declared.sizes or declared.base in ("tinyint", "smallint"))
    room = declared.sizes[0] if declared and declared.sizes and declared.family == "text" else 0
    longer = ["longer values"] if narrow and new["width"] > max(old["width"], room) else []
    return sorted(set(new["kinds"]) - fits) + longer


def _kind(value: str) -> str:
    if re.fullmatch(r"-?\d{1,18}", value):
        return "integer" if abs(int(value)) < 2**31 else "big integer"
    kind = next((kind for kind, form in _PATTERNS if form.fullmatch(value)), "text")
    if kind in ("date", "timestamp"):
        try:
            datetime.fromisoformat(value)
        except ValueError:
            return "text"
    return kind
