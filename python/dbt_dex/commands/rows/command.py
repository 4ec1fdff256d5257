"""`rows`: check the selected models."""

from collections import Counter
from typing import Any

from dbt_dex import store
from dbt_dex.commands.rows.catalog import Catalog
from dbt_dex.commands.rows.hide import hide
from dbt_dex.commands.rows.model import ModelCheck
from dbt_dex.core.errors import CompileError, QueryError
from dbt_dex.core.phrases import count, plural, short_name
from dbt_dex.core.records import Block, Result
from dbt_dex.core.run import Run, Site, now, progress, selected
from dbt_dex.project.manifest import Node
from dbt_dex.sql.parse import NotUnderstood

_EMPTY: dict[str, Any] = {
    **dict.fromkeys(("driving_parent", "rows", "parent_rows", "exact")),
    "joins": [],
}


def run_rows(site: Site, run: Run) -> Result:
    models = check_models(site, run, selected(site, run, "model"))
    store.update(site, "rows", models)
    return Result({"models": models}, _blocks(site, models))


def gate(site: Site, run: Run, node_id: str) -> None:
    """The check behind the generic test `dex.row_population`."""
    check_models(site, run, [site.project.nodes[node_id]])


def check_models(site: Site, run: Run, nodes: list[Node]) -> list[dict[str, Any]]:
    catalog, records = Catalog(site, run), {}

    def skip(node: Node, status: str, reason: str) -> None:
        records[node.id] = {"status": status, "reason": reason}
        rule = "unbuilt_model" if status == "unbuilt" else "model_not_checked"
        fix = "Build it first." if status == "unbuilt" else "Test it with an explicit `parent`."
        run.report(rule, "info", node.id, f"Its rows were not checked: {reason}.", fix)

    checks = []
    for node in _with_inlined(site, nodes):
        if node.raw["language"] != "sql":
            skip(node, "not_checked", "it is a Python model")
        elif node.id not in catalog.by_node and node.materialized != "ephemeral":
            skip(node, "unbuilt", "it has not been built")
        else:
            try:
                checks.append(ModelCheck(site, run, catalog, node, catalog.query(node.id)))
            except (NotUnderstood, CompileError) as error:
                skip(node, "not_checked", str(error))
    if site.dex._is_limited(run):
        for check in sorted(checks, key=lambda check: not check.joins):
            cells = check.reserve()
            check.affordable = not cells or site.dex._afford(run, check.node.id, cells)

    def work(check: ModelCheck) -> None:
        if check.joins:
            progress(f"measuring the joins of {short_name(check.node.id)}")
        try:
            with run.within_cap(check.node.id):
                records[check.node.id] = check.check()
        except QueryError as error:
            skip(check.node, "not_checked", f"a count failed with {error}")
        if check.node.id not in records:
            skip(check.node, "not_checked", "its counts would pass `max_bytes`")

    site.warehouse.each(work, checks)
    for key in (check.node.id for check in checks):
        findings = [finding for finding in run.findings if finding["node"] == key]
        hide(site.dbt.fetched(key), {**_EMPTY, **records[key]}["joins"], findings)
    models = [{**_EMPTY, "node": n, "measured_at": now(), **records[n]} for n in sorted(records)]
    for model in models:
        if missed := Counter(join["note"] for join in model["joins"] if not join["measured"]):
            counts = "; ".join(f"{count} where {why}" for why, count in missed.items())
            run.notes.append(f"Joins of {model['node']} that were not measured: {counts}.")
    return models


def _with_inlined(site: Site, nodes: list[Node]) -> list[Node]:
    """An ephemeral parent runs as part of its child, so it is checked with it."""
    found = list(nodes)
    for node in found:
        parents = (site.project.nodes.get(parent) for parent in node.parents)
        found += [p for p in parents if p and p.materialized == "ephemeral" and p not in found]
    return found


def _blocks(site: Site, models: list[dict[str, Any]]) -> list[Block]:
    dex, joins = site.dex, [(model, join) for model in models for join in model["joins"]]
    compared = sum(model["status"] == "compared" for model in models)
    text = (
        f"{plural(len(models), 'model')}, {compared} compared with their driving parent."
        f" {sum(join['measured'] for _, join in joins)} of {plural(len(joins), 'join')}"
        " measured."
    )
    table = [
        [
            short_name(model["node"]),
            f"{join['kind']} {join['relation']}",
            *(count(join[n], True) for n in ("rows_in", "unmatched", "multiplied", "rows_out")),
            ", ".join(join["defects"]) or join["note"] or "filtered by WHERE",
        ]
        for model, join in joins
        if join["defects"] or (join["rows_in"] != join["rows_out"] and join["kind"] != "cross")
    ]
    head = ["model", "join", "in", "no match", "several", "out", "verdict"]
    return [{"text": text}, {"table": [head, *table]}] if table else [{"text": text}]
