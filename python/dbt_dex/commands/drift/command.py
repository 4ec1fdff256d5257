"""`drift`: measure afresh and compare with a baseline that only `accept` writes."""

from collections import defaultdict
from dataclasses import dataclass
from typing import cast
from urllib.parse import quote

from dbt_dex.commands.drift import ACCEPT, rules
from dbt_dex.commands.drift.baseline import Accepted, Baseline, accept, accepted
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.errors import DexError
from dbt_dex.core.phrases import plural, some
from dbt_dex.core.records import Join, Object, Result
from dbt_dex.measure.joins.declared import apply_grains
from dbt_dex.measure.joins.edges import Candidate
from dbt_dex.measure.joins.gather import JoinGatherer
from dbt_dex.measure.joins.settle import settle
from dbt_dex.measure.joins.verify import Verifier
from dbt_dex.profiler.calls import (
    Catalog,
    Names,
)
from dbt_dex.project.manifest import Project
from dbt_dex.results.files import load
from dbt_dex.rules.drift.object_dropped import OBJECT_DROPPED


@dataclass
class _Joins:
    project: Project
    catalog: Catalog
    names: Names
    verifier: Verifier
    gatherer: JoinGatherer

    def measure(
        self, listed: dict[str, Object], objects: list[Object], before: dict[str, Accepted]
    ) -> dict[str, list[Join]]:
        """Today's joins by child. Those of the baseline are measured even if they hold no more."""
        names = {(key, column["name"]) for key, obj in listed.items() for column in obj["columns"]}
        candidates = [
            Candidate(edge, 1.0, "baseline")
            for entry in before.values()
            for edge, _ in entry["orphans"]
            if all((edge.child, name) in names for name in edge.columns)
            and all((edge.parent, name) in names for name in edge.parent_columns)
        ]
        candidates += self.gatherer.gather(self.catalog.rank([*listed.values()]), set(listed), True)
        profiled = {obj["id"] for obj in objects if obj["profiled_at"]}
        edges = [c.edge for c in candidates if c.edge.child in profiled]
        measured = self.verifier.measure(listed, edges)
        self.verifier.price_unknown(objects)
        by_child: dict[str, list[Join]] = defaultdict(list)
        for join in settle(self.names.run, candidates, measured)[0]:
            by_child[join["child"]] += [join] if join["verified_at"] else []
        return by_child


def run_drift(services: WarehouseServices) -> Result:
    run, store, catalog = services.run, services.store, services.catalog
    survey = services.survey
    joins = _Joins(
        services.project, catalog, services.names, services.verifier, services.join_gatherer
    )
    path = (
        store.workspace.root / f"dex_baseline.{quote(store.workspace.target or '', safe='')}.json"
    )
    baseline = load(path, Baseline, "Restore it from git, or delete it and use `accept`.")
    if not baseline and not run[ACCEPT]:
        raise DexError(f"There is no baseline at {path}. Write one with `dbt-dex drift --accept`.")
    before = {entry["id"]: entry for entry in baseline["tables"]} if baseline else {}
    # A name that the committed baseline holds is no secret, and a mask would make it look dropped.
    known = [] if run[ACCEPT] else [(key, name) for key in before for name in before[key]["types"]]
    listed = {obj["id"]: obj for obj in services.value_names.masked(catalog.objects(), known)}
    covered = catalog.covering(before.values())
    if unlisted := sorted(before.keys() - covered):
        run.notes.append(f"Not compared, being outside `schemas` or the catalog: {some(unlisted)}.")
    missing = [
        cast(Object, {**before[key], "kind": None}) for key in sorted(covered - listed.keys())
    ]
    chosen = [obj["id"] for obj in services.selection.objects([*listed.values(), *missing])]
    objects = catalog.rank([listed[key] for key in chosen if key in listed])
    dropped = [key for key in chosen if key not in listed]

    survey.profile(objects, [*listed.values()])
    apply_grains(joins.project, run, objects)
    found, after = joins.measure(listed, objects, before), {}
    survey.profiler.report([obj for obj in objects if obj["error"]])
    for obj in objects:
        key, old = obj["id"], None if run[ACCEPT] else before.get(obj["id"])
        if not run[ACCEPT]:
            rules.compare_structure(run, obj, old)
        if obj["profiled_at"]:
            held = rules.check_keys(joins.verifier, run, obj, old)
            after[key] = accepted(run, obj, held, found[key])
            if not run[ACCEPT]:
                rules.compare_data(run, obj, old, after[key], found[key])

    if run[ACCEPT]:
        return accept(store, path, {k: v for k, v in before.items() if k not in dropped}, after)
    for key in dropped:
        run.report(OBJECT_DROPPED, [*before[key]["nodes"], key][0], "It is gone.")
    text = f"Compared {plural(len(chosen), 'object')} with {path.name}."
    if unmeasured := [obj["id"] for obj in objects if not obj["profiled_at"]]:
        run.notes.append(f"Compared by columns and types only: {some(unmeasured)}.")
    for what in sorted(run.left_out):
        run.not_checked(what, "budget", "it does not fit the budget")
    return Result({"baseline": path.name, "compared": chosen}, [{"text": text}])
