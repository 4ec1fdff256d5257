"""`check`: every check with one start of dbt, and one ranked list."""

from collections import Counter
from dataclasses import replace
from typing import Any

from dbt_dex import store
from dbt_dex.capabilities import delegate
from dbt_dex.core.errors import DexError
from dbt_dex.core.phrases import percent
from dbt_dex.core.records import Block, Object, Result
from dbt_dex.core.run import Run, Site, now
from dbt_dex.project.manifest import RELATIONS


def run_check(site: Site, run: Run) -> Result:
    parts: dict[str, dict[str, Any]] = {"map": {"full": True, "verify": True}}
    parts |= {"rows": {}, "contracts": {}}
    parts |= {"plan": {}} if run.options["state"] else {}
    scored = run.options["min_score"] is not None
    parts |= {"mutate": {}} if run.options["mutate"] or scored else {}
    # A name that one part does not read, such as a source for `rows`, is no mistake here.
    known = {key: [node.name] for key, node in site.project.nodes.items()}
    catalog: list[Object] = site.dex._bare_catalog(run)
    known |= {obj["id"]: [obj["name"], f"{obj['schema']}.{obj['name']}"] for obj in catalog}
    _require_built(site, run, site.dex._selected(run, known), catalog)
    vetted = replace(run, selectors_vetted=True)
    results = {name: delegate(site, vetted, name, **options) for name, options in parts.items()}

    data: dict[str, Any] = {name: result.data for name, result in results.items()}
    data |= {
        "objects": data["map"].pop("objects"),
        "joins": data["map"].pop("joins"),
        "checked_at": now(),
    }
    data["last_mutation"] = store.load_models(site, "mutate")
    kept = {"checked_at": data["checked_at"], "findings": run.findings}
    kept["scope"] = {o: run.options[o] for o in ("select", "exclude") if run.options.get(o)}
    over_cap = run.cost["bytes"]["left_out"] if run.cost["bytes"] else []
    kept["left_out"] = sorted({*run.cost["left_out"], *over_cap})
    store.save(site, store.cache_path(site, "check"), kept)
    return Result(data, _summary(site, run, data))


def _require_built(site: Site, run: Run, chosen: list[str], catalog: list[Object]) -> None:
    """A check that has read none of the models must not pass."""
    if run.options["schemas"]:  # which narrows only the map
        everywhere = replace(run, options=run.options | {"schemas": []}, notes=[])
        catalog = catalog + site.dex._bare_catalog(everywhere)
    nodes = [site.project.nodes[key] for key in chosen if key in site.project.nodes]
    stored = [node for node in nodes if node.package != "dex" and node.materialized != "ephemeral"]
    wanted = {node.id for node in stored if node.kind == "model"}
    wanted = wanted or {node.id for node in stored if node.kind in RELATIONS}
    built = {node for obj in catalog for node in obj["nodes"]}
    if not catalog or (wanted and not wanted & built):
        raise DexError(
            f"There is nothing to check: what is selected is not built on `{site.target}`. Run"
            " `dbt build` first, or choose another target."
        )


def _summary(site: Site, run: Run, data: dict[str, Any]) -> list[Block]:
    plural = site.dex._plural
    joins = [join for model in data["rows"]["models"] for join in model["joins"]]
    lines = [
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
    open_findings = [
        f
        for f in run.findings
        if not (f["waived"] or site.dex._waived(run, f["rule"], f["node"], f["column"]))
    ]
    levels = Counter(finding["severity"] for finding in open_findings)
    title = f"dbt-dex: {plural(levels['error'], 'error')}, {plural(levels['warn'], 'warning')}"
    return [{"heading": title}, {"bullets": lines}]
