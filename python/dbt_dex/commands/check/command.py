"""`check`: every check with one start of dbt, and one ranked list."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from dbt_dex.commands.check import MUTATE
from dbt_dex.commands.check.results import Check
from dbt_dex.commands.mutate import MIN_SCORE
from dbt_dex.commands.plan import STATE
from dbt_dex.core.command import EXCLUDE, SCHEMAS, SELECT
from dbt_dex.core.errors import DexError
from dbt_dex.core.phrases import percent, plural
from dbt_dex.core.records import Result
from dbt_dex.core.run import Delegate, Run, now
from dbt_dex.core.store import Store
from dbt_dex.core.workspace import Workspace
from dbt_dex.profiler.calls import (
    Catalog,
    Selection,
    Waivers,
)
from dbt_dex.project.manifest import RELATIONS, Project


@dataclass
class _Scope:
    project: Project
    catalog: Catalog
    selection: Selection
    workspace: Workspace

    def vet(self) -> None:
        """Try each selector on all that any part reads. A check that reads no model cannot pass."""
        run, nodes, listed = self.catalog.run, self.project.nodes, self.catalog.bare()
        known = {key: [node.name] for key, node in nodes.items()}
        known |= {obj["id"]: [obj["name"], f"{obj['schema']}.{obj['name']}"] for obj in listed}
        chosen = [nodes[key] for key in self.selection.among(known) if key in nodes]
        if run[SCHEMAS]:  # which narrows only the map
            listed += replace(self.catalog, run=run.aside(schemas=[])).bare()
        stored = [n for n in chosen if n.package != "dex" and n.materialized != "ephemeral"]
        wanted = {node.id for node in stored if node.kind == "model"}
        wanted = wanted or {node.id for node in stored if node.kind in RELATIONS}
        if not listed or (wanted and wanted.isdisjoint(n for o in listed for n in o["nodes"])):
            raise DexError(
                "There is nothing to check: what is selected is not built on"
                f" `{self.workspace.target}`. Run `dbt build` first, or choose another target."
            )


def run_check(
    run: Run, delegate: Delegate, scope: _Scope, store: Store, waivers: Waivers
) -> Result:
    parts: dict[str, dict[str, object]] = {"map": {"full": True, "verify": True}}
    parts |= {"rows": {}, "contracts": {}}
    parts |= {"plan": {}} if run[STATE] else {}
    parts |= {"mutate": {}} if run[MUTATE] or run[MIN_SCORE] is not None else {}
    scope.vet()
    vetted = replace(run, selectors_vetted=True)
    results = {name: delegate(vetted, name, **options) for name, options in parts.items()}

    data: dict[str, Any] = {name: result.data for name, result in results.items()}
    data |= {
        "objects": data["map"].pop("objects"),
        "joins": data["map"].pop("joins"),
        "checked_at": now(),
    }
    data["last_mutation"] = list(store.models("mutate", scope.project.nodes).values())
    over_cap = run.cost["bytes"]["left_out"] if run.cost["bytes"] else []
    kept = Check(
        checked_at=data["checked_at"],
        findings=run.findings,
        scope={option.name: run[option] for option in (SELECT, EXCLUDE) if run[option]},
        left_out=sorted({*run.cost["left_out"], *over_cap}),
    )
    store.save(store.path("check"), kept)
    levels = Counter(f["severity"] for f in map(waivers.applied, run.findings) if not f["waived"])
    title = f"dbt-dex: {plural(levels['error'], 'error')}, {plural(levels['warn'], 'warning')}"
    return Result(data, [{"heading": title}, {"bullets": _summary(data)}])


def _summary(data: dict[str, Any]) -> list[str]:
    joins = [join for model in data["rows"]["models"] for join in model["joins"]]
    return [
        f"map: {plural(data['map']['summary']['profiled'], 'object')} profiled,"
        f" {plural(len(data['joins']), 'join')} found",
        f"rows: {sum(j['measured'] for j in joins)} of {plural(len(joins), 'join')} measured in"
        f" {plural(len(data['rows']['models']), 'model')}",
        "contracts: checked",
        f"plan: {data['plan']['verdict']}" if "plan" in data else "plan: not run; give `state`",
        f"mutate: tests kill {percent(data['mutate']['score'])} of the mutants"
        if "mutate" in data
        else "mutate: not run; ask with `mutate`",
    ]
