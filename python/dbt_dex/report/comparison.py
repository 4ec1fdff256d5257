"""A comparison of rows, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from dbt_dex.core.phrases import percent, plural, short_name, some
from dbt_dex.core.records import Block

Record = Mapping[str, Any]


def effect(record: Record, most: int = 3) -> str:
    """Such as `212 rows fewer`, or "`net` changes in 3,051 rows, total -2.4%"."""
    added, removed = record["rows_added"], record["rows_removed"]
    columns = [column for column in record["columns"] if column["change"] != "unstable"]
    parts = []
    if added and removed and (record["key"] or added != removed or not columns):
        parts.append(f"{plural(removed, 'row')} removed and {added:,} added")
    elif added != removed:
        parts.append(f"{plural(added or removed, 'row')} {'more' if added else 'fewer'}")
    parts += map(column_change, columns[:most])
    if rest := [f"`{column['name']}`" for column in columns[most:]]:
        parts.append(f"also {some(rest, most)}")
    return "; ".join(parts)


def column_change(column: Record) -> str:
    parts = {
        "added": ["is added"],
        "removed": ["is removed"],
        "renamed": [f"was `{column['name_before']}`"],
        "unstable": ["is unstable, and left out"],
    }.get(column["change"], [])
    if column["type_before"] and column["type_after"] not in (None, column["type_before"]):
        parts.append(f"goes from {column['type_before']} to {column['type_after']}")
    if column["rows_changed"]:
        parts.append(f"changes in {plural(column['rows_changed'], 'row')}")
        nulls = {
            "became null": column["became_null"],
            "no longer null": column["stopped_being_null"],
        }
        parts += [f"{number:,} {words}" for words, number in nulls.items() if number]
        if column.get("may_be_rounding"):
            parts.append("by so little that it may be rounding")
        elif total := column["total_change"]:
            size = percent(abs(total))
            parts.append(
                f"total {'-' if total < 0 else '+'}{size}"
                if size[0].isdigit()
                else f"total {'down' if total < 0 else 'up'} {size}"
            )
    return f"`{column['name']}` {', '.join(parts)}"


def replay_table(models: Sequence[Record]) -> list[Block]:
    """A row for each replayed model, and a column for each scenario."""
    rows = [
        [short_name(model["node"])]
        + [each["severity"] or ("same" if each["status"] == "same" else "-") for each in played]
        for model in models
        if model["status"] != "not_compared" and (played := model["scenarios"])
    ]
    names = max(([each["name"] for each in m["scenarios"]] for m in models), key=len, default=[])
    return [{"table": [["model", *names], *rows]}] if rows else []
