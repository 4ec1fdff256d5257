"""`drift`: measure afresh and compare with a baseline that only `accept` writes."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

from typing_extensions import TypedDict

from dbt_dex import store
from dbt_dex.analysis.joins.edges import Candidate, Edge
from dbt_dex.analysis.ranges import Ranges
from dbt_dex.commands.map.command import in_scope, price_unknown_joins
from dbt_dex.commands.profile.command import mapped, profile_all
from dbt_dex.core.errors import DexError, QueryError
from dbt_dex.core.phrases import plural, some
from dbt_dex.core.records import Join, Object, Result, Severity
from dbt_dex.core.run import Run, Site
from dbt_dex.explore import declared, joins, verify


class Accepted(TypedDict):
    """An object in the baseline: structure and counts, with no range and no time."""

    id: str
    database: str | None
    schema: str
    name: str
    nodes: list[str]
    types: dict[str, str]
    row_count: int
    keys: list[list[str]]
    pii: dict[str, str]
    orphans: list[tuple[Edge, int]]


class Baseline(TypedDict):
    tables: list[Accepted]


def run_drift(site: Site, run: Run) -> Result:
    path = site.root / f"dex_baseline.{quote(site.target or '', safe='')}.json"
    baseline = store.load(path, Baseline, "Restore it from git, or delete it and use `accept`.")
    if not baseline and not run.options["accept"]:
        raise DexError(f"There is no baseline at {path}. Write one with `dbt-dex drift --accept`.")
    before = {entry["id"]: entry for entry in baseline["tables"]} if baseline else {}
    catalog: dict[str, Object] = {obj["id"]: obj for obj in site.dex._catalog(run)}
    listed = in_scope(site, run, list(before.values()))
    if unlisted := sorted(before.keys() - listed):
        run.notes.append(f"Not compared, being outside `schemas`: {some(unlisted)}.")
    missing = [before[key] for key in sorted(listed - catalog.keys())]
    chosen = [obj["id"] for obj in site.dex._select_objects(run, [*catalog.values(), *missing])]
    objects: list[Object] = site.dex._rank(run, [catalog[key] for key in chosen if key in catalog])
    dropped = [key for key in chosen if key not in catalog]

    profile_all(site, run, objects, Ranges(site, run, [*catalog.values()], mapped(site, run)))
    declared.apply_grains(site, run, objects)
    found = _measure_joins(site, run, catalog, objects, before)
    site.dex._report_objects(run, [obj for obj in objects if obj["error"]])
    after = {}
    for obj in objects:
        old = None if run.options["accept"] else before.get(obj["id"])
        if not run.options["accept"]:
            _compare_structure(run, obj, old)
        if obj["profiled_at"]:
            held = _check_keys(site, run, obj, old)
            after[obj["id"]] = _accepted(run, obj, held, found.get(obj["id"], []))
            if not run.options["accept"]:
                _compare_data(site, run, obj, old, after[obj["id"]], found.get(obj["id"], []))

    if run.options["accept"]:
        return _accept(site, path, {k: v for k, v in before.items() if k not in dropped}, after)
    for key in dropped:
        fix = "Restore it, or accept the change if nothing reads it."
        run.report("object_dropped", "error", [*before[key]["nodes"], key][0], "It is gone.", fix)
    text = f"Compared {plural(len(chosen), 'object')} with {path.name}."
    if unmeasured := [obj["id"] for obj in objects if not obj["profiled_at"]]:
        run.notes.append(f"Compared by columns and types only: {some(unmeasured)}.")
    return Result({"baseline": path.name, "compared": chosen}, [{"text": text}])


def _accept(site: Site, path: Path, kept: dict[str, Accepted], new: dict[str, Accepted]) -> Result:
    """A join that this run could not measure keeps its count, while its columns exist."""
    merged = kept | new
    for key in kept.keys() & new.keys():
        measured = {edge.identity for edge, _ in new[key]["orphans"]}
        new[key]["orphans"] += [
            (edge, count)
            for edge, count in kept[key]["orphans"]
            if edge.identity not in measured
            and set(edge.columns) <= new[key]["types"].keys()
            and edge.parent in merged
            and set(edge.parent_columns) <= merged[edge.parent]["types"].keys()
        ]
        new[key]["orphans"].sort()
    if new or path.exists():
        store.save(site, path, Baseline(tables=[merged[key] for key in sorted(merged)]))
    text = f"Accepted {plural(len(new), 'object')} into {path.name}."
    return Result({"baseline": path.name, "accepted": sorted(new)}, [{"text": text}])


def _measure_joins(
    site: Site,
    run: Run,
    catalog: dict[str, Object],
    objects: list[Object],
    before: dict[str, Accepted],
) -> dict[str, list[Join]]:
    """Today's joins by child. Those of the baseline are measured even if they no longer hold."""
    names = {(key, column["name"]) for key, obj in catalog.items() for column in obj["columns"]}
    candidates = joins.gather(site, run, site.dex._rank(run, list(catalog.values())), verify=True)
    candidates[:0] = [
        Candidate(edge, 1.0, "baseline")
        for entry in before.values()
        for edge, _ in entry["orphans"]
        if all((edge.child, name) in names for name in edge.columns)
        and all((edge.parent, name) in names for name in edge.parent_columns)
    ]
    profiled = {obj["id"] for obj in objects if obj["profiled_at"]}
    edges = [c.edge for c in candidates if c.edge.child in profiled]
    measured = verify.measure(site, run, catalog, edges)
    price_unknown_joins(site, run, objects)
    by_child: dict[str, list[Join]] = {}
    for join in joins.settle(run, candidates, measured)[0]:
        if join["verified_at"]:
            by_child.setdefault(join["child"], []).append(join)
    return by_child


def _accepted(run: Run, obj: Object, keys: list[list[str]], found: list[Join]) -> Accepted:
    blocking = run.settings["pii_blocking_confidence"]
    return Accepted(
        id=obj["id"],
        database=obj["database"],
        schema=obj["schema"],
        name=obj["name"],
        nodes=obj["nodes"],
        types={column["name"]: column["data_type"] for column in obj["columns"]},
        row_count=obj["row_count"] or 0,
        keys=keys,
        pii={
            column["name"]: flag["category"]
            for column in obj["columns"]
            if (flag := column["pii"]) and flag["confidence"] >= blocking and not flag["waived"]
        },
        orphans=[(joins.edge_of(join), join["orphan_count"] or 0) for join in found],
    )


def _changed(run: Run, obj: Object, rule: str, severity: Severity, text: str, **more: Any) -> None:
    fix = "Undo the change where it was made, or record it with `dbt-dex drift --accept`."
    run.report(rule, severity, obj["node"] or obj["id"], text, more.pop("fix", fix), **more)


def _compare_structure(run: Run, obj: Object, old: Accepted | None) -> None:
    if not old:
        _changed(run, obj, "object_added", "info", "It is not in the baseline.")
        return
    if obj["error"] and not obj["columns"]:
        return
    types = {column["name"]: column["data_type"] for column in obj["columns"]}
    for name in {**old["types"], **types}:
        was, now = old["types"].get(name), types.get(name)
        if not was:
            _changed(run, obj, "column_added", "info", f"It is new, as {now}.", column=name)
        elif not now:
            _changed(run, obj, "column_dropped", "error", "It is gone.", column=name)
        elif was != now:
            _changed(run, obj, "column_retyped", "warn", f"It was {was}, now {now}.", column=name)


def _compare_data(
    site: Site, run: Run, obj: Object, old: Accepted | None, new: Accepted, found: list[Join]
) -> None:
    for name, category in new["pii"].items():
        if not old or name not in old["pii"]:
            text = f"It is now flagged as {category.replace('_', ' ')}."
            _changed(run, obj, "new_pii", "error", text, column=name, exact=False)
    if not old:
        return
    was, now, factor = old["row_count"], new["row_count"], run.settings["row_change_factor"]
    if now * factor < was:
        _changed(run, obj, "row_count_collapsed", "error", f"Rows fell from {was:,} to {now:,}.")
    elif was and now > was * factor:
        _changed(run, obj, "row_count_spiked", "warn", f"Rows rose from {was:,} to {now:,}.")
    orphans = {edge.identity: count for edge, count in old["orphans"]}
    for join in found:
        count = orphans.get(joins.edge_of(join).identity, 0)
        # Orphans that only grow with the table are not new.
        if (join["orphan_count"] or 0) > count * max(now / max(was, 1), 1):
            text = f"{joins.describe_orphans(site, join)} The baseline had {count:,}."
            _changed(run, obj, "new_orphans", "error", text, column=", ".join(join["columns"]))


def _check_keys(site: Site, run: Run, obj: Object, old: Accepted | None) -> list[list[str]]:
    """Report the keys that fail, and return those that hold: the grain and the declared ones."""
    proven = old["keys"] if old else []
    grain = [obj["grain"]] if obj["grain"] else []
    names, rows, held = {c["name"] for c in obj["columns"]}, obj["row_count"], []
    for key in map(list, dict.fromkeys(map(tuple, grain + proven + obj["declared_grains"]))):
        if not rows or not set(key) <= names:
            continue
        counts = (rows, rows) if key in obj["candidate_keys"] else _count_key(site, run, obj, key)
        if not counts:
            continue
        distinct, present = counts
        text, column = f"{distinct:,} distinct values in {rows:,} rows", ", ".join(key)
        if distinct == rows:
            held.append(key)
        elif old and key in proven:
            text = f"It was unique in all {old['row_count']:,} rows, and now has {text}."
            fix = "Fix the data: find the load or join that began to repeat rows or lose keys."
            _changed(run, obj, "key_lapsed", "error", text, fix=fix, column=column)
        elif distinct < present:
            text = f"It is declared unique but was never proven so, and has {text}."
            fix = "Fix the declaration: name the columns that really tell rows apart."
            _changed(run, obj, "declared_grain_broken", "error", text, fix=fix, column=column)
    return held


def _count_key(site: Site, run: Run, obj: Object, key: list[str]) -> tuple[int, int] | None:
    """The distinct values of a key, and the rows in which it has no null."""
    what = f"the key {' + '.join(key)} of {obj['id']}"
    if not site.dex._afford(run, what, site.dex._cells(run, obj, len(key))):
        return None
    names = [site.dex._quote(name) for name in key]
    present = " is not null and ".join(names)
    try:
        with run.within_cap(what):
            [(distinct, rows)] = site.warehouse.query(
                f"select count(*) as k, sum(n) as r from (select count(*) as n"
                f" from {site.dex._relation(obj)} where {present} is not null"
                f" group by {', '.join(names)}) dex_groups"
            )
            return int(distinct), int(rows or 0)
    except QueryError as error:
        run.notes.append(f"Could not count {what}: {error}.")
    return None
