"""`map`: rank, profile the best, find joins, and merge the result into the stored map."""

from collections import Counter
from typing import TypedDict

from dbt_dex.commands.map import FULL, VERIFY
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.phrases import percent, plural, short_name, some
from dbt_dex.core.records import Block, Join, Object, Result, may_show_range
from dbt_dex.core.run import Run, now
from dbt_dex.core.settings import PROFILE_ALL_UP_TO, TOP_OBJECTS
from dbt_dex.measure.joins.declared import apply_grains
from dbt_dex.measure.joins.deleted_parents import with_deleted_parents
from dbt_dex.measure.joins.edges import Edge, Measurement, RejectedJoin
from dbt_dex.measure.joins.parents import likely_parents
from dbt_dex.measure.joins.settle import edge_of, settle
from dbt_dex.measure.joins.verify import basis
from dbt_dex.measure.stored_map import Map, degrees, load_map
from dbt_dex.rules.map.join_disagreement import report_disagreements
from dbt_dex.rules.map.orphan_rows import report_orphans

FEW_OBJECTS = 8
"""With no more in a map, the text lists their grains and joins."""


class Summary(TypedDict):
    """How many of the selected objects were profiled, and why the others were not."""

    objects: int
    profiled: int
    skipped: dict[str, int]
    kept_earlier_profile: int


class MapData(TypedDict):
    """The part of the map that one run returns."""

    created_at: str
    objects: list[Object]
    joins: list[Join]
    rejected_joins: list[RejectedJoin]
    summary: Summary


def run_map(services: WarehouseServices) -> Result:
    store = services.store
    with store.locked("map"):
        whole, data = _remap(services, load_map(store))
        store.save(store.path("map"), whole)
    return Result(dict(data), _summary(services.run, data))


def _remap(services: WarehouseServices, earlier: Map | None) -> tuple[Map, MapData]:
    """The whole map, and the part of it that this run returns."""
    run, project, catalog = services.run, services.project, services.catalog
    known = {obj["id"]: obj for obj in earlier["objects"]} if earlier else {}
    listed = services.value_names.masked(catalog.objects())
    selected = catalog.rank(services.selection.objects(listed))
    everything = run[FULL] or len(selected) <= run[PROFILE_ALL_UP_TO]
    top = selected if everything else selected[: run[TOP_OBJECTS]]
    scanned = catalog.covering(known.values())
    elsewhere = [_reflag(services, obj) for obj in known.values() if obj["id"] not in scanned]
    # A narrowed `check` must find the orphans that a whole one finds.
    near = likely_parents(project, services.names, top, listed) if run.selectors_vetted else []
    services.survey.profile(top + near, listed + elsewhere, list(known.values()))
    outcomes = Counter(_outcome(obj, place < len(top)) for place, obj in enumerate(selected))

    chosen = {obj["id"] for obj in selected}
    mapped = {*chosen, *known, *(obj["id"] for obj in near)}
    fresh = {obj["id"] for obj in top if obj["profiled_at"]}
    counted = [obj["id"] for obj in top + near if obj["profiled_at"]]
    objects = [obj for obj in listed if obj["id"] in mapped]
    kept = [obj for obj in objects if obj["id"] in known and not obj["profiled_at"]]
    kept = [_reflag(services, o) for o in kept if _keep_profile(o, known[o["id"]])]
    objects += elsewhere
    services.survey.ranges.withhold([obj for obj in kept + elsewhere if obj["profiled_at"]])
    by_id = {obj["id"]: obj for obj in catalog.rank(objects)}
    apply_grains(project, run.aside(), objects)  # notes are only for what was measured now
    apply_grains(project, run, [obj for obj in objects if obj["id"] in fresh])

    stood = [edge_of(j) for j in (earlier["joins"] if earlier else []) if j["verified_at"]]
    candidates = services.join_gatherer.gather(list(by_id.values()), chosen, run[VERIFY], stood)
    edges = [c.edge for c in candidates if c.edge.child in chosen]
    verified = {}
    if run[VERIFY]:
        verified = services.verifier.measure(by_id, edges, counted)
        services.verifier.price_unknown(top)
    measured = _measurements(run, by_id, chosen, edges, verified, earlier)
    found, rejected = settle(run, candidates, measured)
    result = Map(
        created_at=earlier["created_at"] if earlier else now(),
        updated_at=now(),
        objects=catalog.rank(objects, degrees(found)),
        joins=found,
        rejected_joins=rejected,
        measurements=sorted(measured.items()),
    )
    services.survey.profiler.report(selected)
    found = [join for join in found if join["child"] in chosen]
    nodes = {obj["id"]: obj["node"] or obj["id"] for obj in objects}
    declared = [each for each in candidates if each.declared]
    report_disagreements(run, declared, {key: nodes[key] for key in chosen})
    guessed = [edge_of(j) for j in found if j["orphan_count"] and j["kind"] != "declared"]
    counted_now = [edge for edge in guessed if edge in verified]
    deleted = with_deleted_parents(services.knowledge, services.verifier, by_id, counted_now)
    report_orphans(run, found, declared, nodes, deleted)

    shown = chosen | {join["parent"] for join in found}
    return result, {
        "created_at": result["created_at"],
        "objects": [obj for obj in result["objects"] if obj["id"] in shown],
        "joins": found,
        "rejected_joins": [join for join in rejected if join["child"] in chosen],
        "summary": {
            "objects": len(selected),
            "profiled": outcomes.pop("profiled", 0),
            "skipped": dict(outcomes),
            "kept_earlier_profile": sum(o["id"] in chosen for o in kept),
        },
    }


def _reflag(services: WarehouseServices, obj: Object) -> Object:
    """Today's waivers and patterns apply to an earlier profile too."""
    for column in obj["columns"]:
        name = column["name"]
        if flag := column["pii"] or services.names.flag(obj["name"], name, column["data_type"]):
            waived = services.waivers.pii_reason(obj["node"] or obj["id"], name)
            column["pii"] = {**flag, "waived": waived}
        if not may_show_range(column):
            column["min"] = column["max"] = None
    return obj


def _measurements(
    run: Run,
    objects: dict[str, Object],
    chosen: set[str],
    edges: list[Edge],
    verified: dict[Edge, Measurement],
    earlier: Map | None,
) -> dict[Edge, Measurement]:
    """Today's measurements, and the earlier ones that still apply or lie outside this run."""
    remembered = dict(earlier["measurements"]) if earlier else {}
    measured = {
        edge: counts
        for edge, counts in remembered.items()
        if edge.child in objects
        and edge.parent in objects
        and (edge.child not in chosen or counts.get("basis") == basis(objects, edge))
    }
    measured |= verified
    if stale := sorted({e.child for e in edges if e in remembered and e not in measured}):
        run.notes.append(
            "The data changed since these had their joins verified, so those results were"
            f" dropped: {some(stale)}. Measure them again with `verify`."
        )
    return measured


def _outcome(obj: Object, ranked_in: bool) -> str:
    if obj["profiled_at"]:
        return "profiled"
    return "unreadable" if obj["error"] else "budget" if ranked_in else "top_objects"


def _keep_profile(listed: Object, earlier: Object) -> bool:
    """Carry an earlier profile over, for the columns that are still there."""
    if not earlier["profiled_at"]:
        return False
    measured = {(column["name"], column["data_type"]): column for column in earlier["columns"]}
    columns = [measured.get((c["name"], c["data_type"]), c) for c in listed["columns"]]
    for column, today in zip(columns, listed["columns"], strict=True):
        column["name"] = today["name"]  # a stored mask does not know the name that it hides
    names = {c["name"] for c in columns if (c["name"], c["data_type"]) in measured}
    listed["columns"] = columns
    listed["candidate_keys"] = [key for key in earlier["candidate_keys"] if set(key) <= names]
    listed["key_defect"] = earlier["key_defect"] if earlier["key_defect"] in names else None
    for field in ("row_count", "row_count_exact", "key_evidence", "key_search", "profiled_at"):
        listed[field] = earlier[field]
    if earlier["grain"] in listed["candidate_keys"]:
        listed["grain"], listed["grain_source"] = earlier["grain"], earlier["grain_source"]
    return True


def _summary(run: Run, data: MapData) -> list[Block]:
    summary = data["summary"]
    reasons = {
        "top_objects": f"ranked below the top {run[TOP_OBJECTS]} (`full` takes all)",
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
    listing = _listing(data) if 0 < len(data["objects"]) <= FEW_OBJECTS else []
    return [{"heading": "Map"}, {"bullets": lines}, *listing, {"text": hint}]


def _listing(data: MapData) -> list[Block]:
    """What someone who is about to write a join asks for."""

    def side(table: str, columns: list[str]) -> str:
        return f"{names.get(table) or short_name(table)} ({', '.join(columns)})"

    names = {obj["id"]: obj["name"] for obj in data["objects"]}
    grains = [[obj["name"], ", ".join(obj["grain"] or ["unknown"])] for obj in data["objects"]]
    joins = [
        [
            side(join["child"], join["columns"]),
            side(join["parent"], join["parent_columns"]),
            join["kind"],
            percent(join["orphan_fraction"]),
        ]
        for join in data["joins"]
    ]
    tables = [[["table", "grain"], *grains], [["from", "to", "kind", "orphans"], *joins]]
    return [{"table": table} for table in tables if table[1:]]
