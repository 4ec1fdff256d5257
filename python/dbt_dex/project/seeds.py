"""The kinds of value in each column of a seed, which decide its types. No value is kept."""

import csv
import io
import re
from datetime import datetime
from typing import TypedDict

from dbt_dex.project.manifest import Node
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


class SeedColumn(TypedDict):
    kinds: list[str]
    width: int
    """The length of its longest value."""


def seed_columns(node: Node, content: str | None) -> dict[str, SeedColumn] | None:
    """None if the file is not the one that dbt parsed, or is not CSV."""
    text = io.StringIO(content or "", newline="")
    try:
        reader = csv.reader(text, delimiter=node.config.get("delimiter") or ",")
        header, *rows = filter(None, reader)
    except (csv.Error, TypeError, ValueError):
        return None
    ragged = {RAGGED for row in rows if len(row) != len(header)}
    if len(set(re.findall(r"\r\n|\n", text.getvalue()))) > 1:  # DuckDB refuses mixed line ends
        ragged = {RAGGED}
    columns = {}
    for place, name in enumerate(header):
        values = {cell.strip() for row in rows for cell in row[place : place + 1]}
        kinds = {_kind(value) for value in values if value.lower() not in ("", "null")}
        width = max(map(len, values), default=0)
        columns[name] = SeedColumn(kinds=sorted(kinds | ragged), width=width)
    return columns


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
