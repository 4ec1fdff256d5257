"""What a drift is called, what usually causes it, and where."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlglot import exp

from dbt_dex.measure.replay.player import Player
from dbt_dex.core.phrases import plural, some
from dbt_dex.semantics.column_origins import outputs

_FIXES = {
    "late_row": "Look back from the cursor as far as rows can be late, with a `unique_key`; or use"
    " the time at which rows were loaded.",
    "updated_row": "Take the cursor from the time of the update, in every parent that changes, and"
    " let the merge update each such column.",
    "uneven_pace": "Keep a mark for each parent or tenant; or look back as far as one can be"
    " behind, with a `unique_key`.",
    "deleted_row": "Take the cursor from a time that moves when a row is deleted, and let the merge"
    " update the flag.",
    "time_passes": "A row that is not read again keeps its old value. Compute this column in a view"
    " downstream.",
    "empty_start": "`max()` of an empty table is null, so no row passes. Give it a `coalesce`.",
}


class Diagnosis(NamedTuple):
    """The likely repair of a drift, and the SQL at fault."""

    fix: str | None
    place: exp.Expr | None = None


def drift_text(record: Mapping[str, Any]) -> str:
    repeated = record["rows_repeated"]
    counts = {"missing": record["rows_removed"], "extra": max(record["rows_added"] - repeated, 0)}
    counts |= {"repeated": repeated, "changed": record["rows_changed"]}
    parts = [f"{plural(count, 'row')} {word}" for word, count in counts.items() if count]
    names = [f"`{each['name']}`" for each in record["columns"] if each["change"] != "unstable"]
    return ", ".join(parts or ["other columns"]) + (f", in {some(names, 4)}" if names else "")


def diagnose(player: Player, record: Mapping[str, Any]) -> Diagnosis:
    assert player.feed
    test, branch = player.feed.arrival.test, player.feed.reader.branch
    has_null, has_twins = player.key_faults
    if record["rows_repeated"] and has_null:
        return Diagnosis("A null in the `unique_key` matches nothing. `coalesce` it, or hash it.")
    if has_twins:
        return Diagnosis("The `unique_key` repeats in a full build. Complete it, or de-duplicate.")
    if record["rows_repeated"] and not player.unique_key:
        return Diagnosis("Rows that are read again are added again. Set a `unique_key`.", test)
    if fix := _FIXES.get(record["name"]):
        return Diagnosis(fix, test)
    changed = {each["name"].lower() for each in record["columns"] if each["change"] == "changed"}
    for name in (name for name in branch.query.named_selects if name.lower() in changed):
        for value in outputs(branch.query, name):
            for node in branch.origins.walk(value, lambda each: list(each.iter_expressions())):
                if isinstance(node, exp.Window | exp.AggFunc):
                    what = "window" if isinstance(node, exp.Window) else "total"
                    fix = "Read all rows of the keys that have a new one, not just the new rows."
                    return Diagnosis(f"This {what} sees the batch alone. {fix}", node)
    if record["rows_removed"] and isinstance(test, exp.GT | exp.LT):
        return Diagnosis("`>` skips rows that equal the last loaded. Use `>=` and a key.", test)
    return Diagnosis(None, test)
