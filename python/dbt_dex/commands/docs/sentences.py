"""Stored measurements as plain sentences. None holds a value or a range."""

from collections import Counter
from collections.abc import Mapping

from dbt_dex.core.phrases import count, percent, plural, short_name
from dbt_dex.core.records import Column, Join, Object
from dbt_dex.mutation.records import ModelRecord
from dbt_dex.report.pages import Section
from dbt_dex.results.records import Model

_JOIN_COUNTS = {
    "rows_in": "in",
    "unmatched": "with no match",
    "multiplied": "with several matches",
    "rows_out": "out",
}


def grain(obj: Object | None) -> Section:
    if not obj or not obj["profiled_at"]:
        return Section("Grain", ["Not profiled."])
    key = ", ".join(obj["grain"] or [])
    if not key:
        text = "No grain was proven."
    elif obj["grain_source"] == "declared":
        text = f"Declared as one row per {key}, which was not proven."
    else:
        text = f"One row per {key}, proven by an exact count."
    size = "An unknown number of rows"
    if obj["row_count"] is not None:
        size = ("" if obj["row_count_exact"] else "About ") + plural(obj["row_count"], "row")
    return Section("Grain", [f"{size}. {text}"], obj["profiled_at"])


def keys(obj: Object, found: list[Join], names: Mapping[str, str]) -> Section:
    lines = []
    for join in found:
        child = f"{names[join['child']]} ({', '.join(join['columns'])})"
        parent = f"{names[join['parent']]} ({', '.join(join['parent_columns'])})"
        verdict = "not verified"
        if (share := join["orphan_fraction"]) is not None:
            verdict = f"{percent(share)} orphans" if share else "no orphans"
        lines.append(f"{child} → {parent}: {join['kind']}, {verdict}.")
    times = [join["verified_at"] for join in found if join["verified_at"]]
    none = (
        "No key was found that leads to it or from it." if obj["profiled_at"] else "Not looked for."
    )
    return Section("Related tables", lines or [none], min(times, default=None))


def row_flow(record: Model | None) -> Section:
    if not record:
        return Section("Row flow and joins", ["Not measured. Run `dbt-dex check`."])
    if record["status"] == "compared":
        own, parent = (count(record[key], record["exact"]) for key in ("rows", "parent_rows"))
        name = short_name(record["driving_parent"])
        lines = [f"Rows: {parent} in its driving parent {name}, {own} here."]
    else:
        lines = [f"Not compared with a parent: {record['reason']}."]
    for join in record["joins"]:
        text = f"not measured: {join['note']}"
        if join["measured"]:
            counts = ((join[key], label) for key, label in _JOIN_COUNTS.items())
            text = ", ".join(f"{rows:,} {label}" for rows, label in counts if rows is not None)
        lines.append(f"{join['kind'].capitalize()} join to {join['relation']}: {text}.")
    return Section("Row flow and joins", lines, record["measured_at"])


def strength(record: ModelRecord | None, was_measured: bool) -> Section:
    if not record:
        since = " since it, its tests or its parents changed" if was_measured else ""
        return Section("Test strength", [f"Not measured{since}. Run `dbt-dex mutate`."])
    statuses = Counter(mutant["status"] for mutant in record["mutants"])
    killed, judged = statuses["killed"], statuses["killed"] + statuses["survived"]
    if record["not_mutated"]:
        lines = [f"Not mutated: {record['not_mutated']}."]
    elif not statuses and not record["left_out"]:
        lines = ["It has no logic that a test could guard."]
    else:
        planted = plural(judged, "planted defect")
        lines = [f"Its tests catch {killed} of {planted} ({percent(record['score'])})."]
    if unjudged := statuses.total() - judged + record["left_out"]:
        lines.append(f"Outside the score: {unjudged} rejected, timed out or left out.")
    if proven := len(record["equivalent"]):
        lines.append(f"Set aside as proven equivalent: {proven}.")
    return Section("Test strength", lines, record["measured_at"])


def column(
    obj: Object | None, measured: Column | None, category: str | None, is_waived: bool
) -> str:
    """It holds no names, because dbt's column table shows it without rendering Markdown."""
    parts = []
    if obj and measured:
        name, nulls = measured["name"], measured["null_fraction"]
        if nulls is not None:
            share = percent(nulls).replace("<", "under ").replace(">", "over ")
            parts.append(f"{share} null" if nulls else "never null")
        if measured["distinct_count"] is not None:
            about = "" if measured["distinct_exact"] else "about "
            parts.append(about + plural(measured["distinct_count"], "distinct value"))
        if obj["grain"] and name in obj["grain"]:
            part = "part of " if len(obj["grain"]) > 1 else ""
            parts.append(f"{part}the {obj['grain_source'] or 'proven'} grain")
        elif [name] in obj["candidate_keys"]:
            parts.append("a unique key")
    if category or is_waived:
        kind = f" ({category.replace('_', ' ')})" if category else " upstream"
        parts.append(("PII flag waived" if is_waived else "likely PII") + kind)
    text = ", ".join(parts)
    return f"{text[0].upper()}{text[1:]}." if text else ""
