"""`map`: rank, profile the best, find joins, and merge the result into the stored map."""

from collections import Counter
from typing import Any

from dbt_dex import store
from dbt_dex.analysis.joins.edges import Candidate, Edge, Measurement
from dbt_dex.analysis.ranges import Ranges
from dbt_dex.commands.profile.command import profile_all
from dbt_dex.core.phrases import short_name, some
from dbt_dex.core.records import Block, Object, Result
from dbt_dex.core.run import Run, Site, now
from dbt_dex.explore import declared, joins, stored, verify


def map_warehouse(site: Site, run: Run) -> Result:
    with store.locked(site, "map"):
        return _remap(site, run)


def _remap(site: Site, run: Run) -> Result:
    dex, earlier = site.dex, stored.load(site)
    known = {obj["id"]: obj for obj in earlier["objects"]} if earlier else {}
    catalog: list[Object] = dex._catalog(run)
    selected: list[Object] = dex._rank(run, dex._select_objects(run, catalog))
    everything = run.options["full"] or len(selected) <= run.settings["profile_all_up_to"]
    top = selected if everything else selected[: run.settings["top_objects"]]
    scanned = in_scope(site, run, list(known.values()))
    elsewhere = [_reflag(site, run, obj) for obj in known.values() if obj["id"] not in scanned]
    ranges = Ranges(site, run, catalog + elsewhere, list(known.values()))
    profile_all(site, run, top, ranges)
    outcomes = Counter(_outcome(obj, place < len(top)) for place, obj in enumerate(selected))

    chosen = {obj["id"] for obj in selected}
    objects = [obj for obj in catalog if obj["id"] in chosen or obj["id"] in known]
    kept = [obj for obj in objects if obj["id"] in known and not obj["profiled_at"]]
    for obj in kept:
        _keep_profile(site, run, obj, known[obj["id"]])
    objects += elsewhere
    ranges.withhold([obj for obj in kept + elsewhere if obj["profiled_at"]])
    by_id = {obj["id"]: obj for obj in dex._rank(run, objects)}
    declared.apply_grains(site, run, objects)

    candidates = joins.gather(site, run, list(by_id.values()), run.options["verify"])
    measured = _measurements(site, run, by_id, chosen, candidates, earlier)
    if run.options["verify"]:
        price_unknown_joins(site, run, top)
    found, rejected = joins.settle(run, candidates, measured)

    result = stored.Map(
        created_at=earlier["created_at"] if earlier else now(),
        updated_at=now(),
        objects=dex._rank(run, objects, stored.degrees(found)),
        joins=found,
        rejected_joins=rejected,
        measurements=sorted(measured.items()),
    )
    stored.save(site, result)
    dex._report_objects(run, selected)
    joins.report(site, run, selected, candidates, found)

    found = [join for join in found if join["child"] in chosen]
    shown = chosen | {join["parent"] for join in found}
    data = {
        "created_at": result["created_at"],
        "objects": [obj for obj in result["objects"] if obj["id"] in shown],
        "joins": found,
        "rejected_joins": [join for join in rejected if join["child"] in chosen],
        "summary": {
            "objects": len(selected),
            "profiled": outcomes.pop("profiled", 0),
            "skipped": dict(outcomes),
            "kept_earlier_profile": sum(o["id"] in chosen and bool(o["profiled_at"]) for o in kept),
        },
    }
    return Result(data, _summary(site, run, data))


def in_scope(site: Site, run: Run, objects: list[Any]) -> set[str]:
    """The ids of the objects whose schema this run has listed."""
    scope = site.dex._scope(run, site.dex._managed_relations())
    listed = {(str(db).lower(), schema) for db, schemas in scope.items() for schema in schemas}
    return {o["id"] for o in objects if (str(o["database"]).lower(), o["schema"].lower()) in listed}


def price_unknown_joins(site: Site, run: Run, objects: list[Object]) -> None:
    """An object that the budget left unprofiled has no joins yet, but they will cost too."""
    for obj in objects:
        if not obj["profiled_at"] and not obj["error"] and run.cost["estimate"]:
            run.cost["estimate"] += 2 * site.dex._cells(run, obj, obj["column_count"])


def _outcome(obj: Object, ranked_in: bool) -> str:
    if obj["profiled_at"]:
        return "profiled"
    return "unreadable" if obj["error"] else "budget" if ranked_in else "top_objects"


def _keep_profile(site: Site, run: Run, listed: Object, earlier: Object) -> None:
    """Carry an earlier profile over, for the columns that are still there."""
    if not earlier["profiled_at"]:
        return
    measured = {(column["name"], column["data_type"]): column for column in earlier["columns"]}
    columns = [measured.get((c["name"], c["data_type"]), c) for c in listed["columns"]]
    names = {c["name"] for c in columns if (c["name"], c["data_type"]) in measured}
    listed["columns"] = columns
    listed["candidate_keys"] = [key for key in earlier["candidate_keys"] if set(key) <= names]
    listed["key_defect"] = earlier["key_defect"] if earlier["key_defect"] in names else None
    for field in ("row_count", "row_count_exact", "key_evidence", "key_search", "profiled_at"):
        listed[field] = earlier[field]
    if earlier["grain"] in listed["candidate_keys"]:
        listed["grain"], listed["grain_source"] = earlier["grain"], earlier["grain_source"]
    _reflag(site, run, listed)


def _reflag(site: Site, run: Run, obj: Object) -> Object:
    """Today's waivers and patterns apply to an earlier profile too."""
    patterns, entity = site.dex._pii_patterns(run.settings), site.dex._entity(obj["name"])
    for column in obj["columns"]:
        words = site.dex._words(column["name"])
        flag = column["pii"] or site.dex._pii_by_name(column, words, entity, patterns)
        site.dex._flag(run, obj, column, flag)
        if not site.dex._may_show_range(column):
            column["min"] = column["max"] = None
    return obj


def _measurements(
    site: Site,
    run: Run,
    objects: dict[str, Object],
    chosen: set[str],
    candidates: list[Candidate],
    earlier: stored.Map | None,
) -> dict[Edge, Measurement]:
    """Today's measurements, and the earlier ones that still apply or lie outside this run."""
    remembered = dict(earlier["measurements"]) if earlier else {}
    measured = {
        edge: counts
        for edge, counts in remembered.items()
        if edge.child in objects
        and edge.parent in objects
        and (edge.child not in chosen or counts.get("basis") == verify.basis(objects, edge))
    }
    edges = [c.edge for c in candidates if c.edge.child in chosen]
    if run.options["verify"]:
        measured |= verify.measure(site, run, objects, edges)
    if stale := sorted({e.child for e in edges if e in remembered and e not in measured}):
        run.notes.append(
            "The data changed since these had their joins verified, so those results were"
            f" dropped: {some(stale)}. Measure them again with `verify`."
        )
    return measured


def _summary(site: Site, run: Run, data: dict[str, Any]) -> list[Block]:
    plural, summary = site.dex._plural, data["summary"]
    reasons = {
        "top_objects": f"ranked below the top {run.settings['top_objects']} (`full` takes all)",
        "budget": "left out for cost",
        "unreadable": "could not be read",
    }
    kinds = Counter(join["kind"] for join in data["joins"])
    verified = sum(bool(join["verified_at"]) for join in data["joins"])
    lines = [f"{plural(summary['objects'], 'object')}, {summary['profiled']:,} profiled"]
    lines += [f"{count:,} {reasons[rule]}" for rule, count in summary["skipped"].items()]
    if summary["kept_earlier_profile"]:
        lines.append(f"{summary['kept_earlier_profile']:,} kept an earlier profile")
    lines.append(
        f"{plural(len(data['joins']), 'join')}: {kinds['declared']:,} declared and"
        f" {kinds['inferred']:,} inferred, with {verified:,} verified"
    )
    lines += [
        f"Disproved: {short_name(join['child'])} ({', '.join(join['columns'])}) to"
        f" {short_name(join['parent'])}, since {join['reason']}"
        for join in data["rejected_joins"]
    ]
    hint = "`dbt-dex diagram` draws the map, and `format: json` gives all of it."
    return [{"heading": "Map"}, {"bullets": lines}, {"text": hint}]
