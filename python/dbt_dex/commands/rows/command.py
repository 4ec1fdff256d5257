"""`rows`: check the selected models."""

import itertools
from collections import Counter
from dataclasses import dataclass
from functools import cache

from dbt_dex.commands.rows.catalog import Relations
from dbt_dex.commands.rows.double_counting import Sums
from dbt_dex.commands.rows.hide import hide
from dbt_dex.commands.rows.model import ModelCheck
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.errors import CompileError, QueryError
from dbt_dex.core.phrases import count, plural, short_name
from dbt_dex.core.progress import progress
from dbt_dex.core.records import Block, Obstacle, Result
from dbt_dex.core.run import Run, now
from dbt_dex.core.unchecked import obstacle_of
from dbt_dex.core.warehouse import Compiler, Warehouse
from dbt_dex.core.workspace import Workspace
from dbt_dex.measure.rows.probes import Counts
from dbt_dex.profiler.calls import Budget, Catalog, Sql
from dbt_dex.project.manifest import Node, Project
from dbt_dex.results.records import Model
from dbt_dex.rules.rows.model_not_checked import MODEL_NOT_CHECKED
from dbt_dex.rules.rows.unbuilt_model import UNBUILT_MODEL
from dbt_dex.sql.parse import NotUnderstood

_EMPTY: Model = {**dict.fromkeys(("driving_parent", "rows", "parent_rows", "exact")), "joins": []}


@dataclass(frozen=True)
class RowChecker:
    run: Run
    project: Project
    warehouse: Warehouse
    compiler: Compiler
    catalog: Catalog
    sql: Sql
    budget: Budget
    workspace: Workspace

    def check(self, nodes: list[Node], only_population: bool = False) -> list[Model]:
        run, warehouse = self.run, self.warehouse
        objects = self.catalog.objects()
        relations = Relations(objects, self.project, self.compiler, warehouse.dialect)
        records, checks, known = {}, [], len(run.findings)

        upstream: set[str] = set()

        @cache
        def check_of(node: Node) -> ModelCheck:
            root = self.workspace.root
            return ModelCheck(
                run, warehouse, self.sql, self.budget, relations, node, root, only_population
            )

        def join_counts(key: str) -> dict[int, Counts]:
            """A model upstream is measured too, though it is not selected."""
            check = check_of(self.project.nodes[key])
            if check not in checks and key not in upstream:
                upstream.add(key)
                check.reserve(only_joins=True)
            found = check.measured
            return {
                id(s.join): counts for s, counts in found.items() if not isinstance(counts, str)
            }

        sums = Sums(relations, join_counts, warehouse.dialect)

        def skip(node: Node, obstacle: Obstacle, reason: str) -> None:
            run.not_checked(node.id, obstacle, reason)
            status = "unbuilt" if obstacle == "unbuilt" else "not_checked"
            records[node.id] = {"status": status, "reason": reason}
            rule = UNBUILT_MODEL if status == "unbuilt" else MODEL_NOT_CHECKED
            run.report(rule, node.id, f"Its rows were not checked: {reason}.")

        for node in _with_inlined(self.project, nodes):
            if node.language != "sql":
                skip(node, "unsupported", "it is a Python model")
            elif node.id not in relations.by_node and node.materialized != "ephemeral":
                skip(node, "unbuilt", "it has not been built")
            else:
                try:
                    checks.append(check_of(node))
                except NotUnderstood as error:
                    skip(node, "unsupported", str(error))
                except CompileError as error:
                    skip(node, "error", str(error))
        for check in sorted(checks, key=lambda check: not check.joins):
            check.reserve()

        steps, joined = itertools.count(1), sum(bool(check.joins) for check in checks)

        def work(check: ModelCheck) -> None:
            if check.joins:
                progress(f"measuring the joins of {short_name(check.node.id)}", next(steps), joined)
            try:
                with run.within_cap(check.node.id):
                    record = check.check()
                    check.check_values(sums)
                    records[check.node.id] = record
            except QueryError as error:
                skip(check.node, obstacle_of(error), f"a count failed with {error}")
            if check.node.id not in records:
                skip(check.node, "budget", "its counts would pass `max_bytes`")

        try:
            warehouse.each(work, checks)
        finally:  # also after Ctrl-C, when the findings of the finished models are shown
            unfinished = {check.node.id for check in checks} - records.keys()
            run.findings[known:] = [f for f in run.findings[known:] if f["node"] not in unfinished]
            for key in (check.node.id for check in checks if check.node.id in records):
                findings = [finding for finding in run.findings if finding["node"] == key]
                hide(self.compiler.fetched(key), (_EMPTY | records[key])["joins"], findings)
        models = [
            {**_EMPTY, "node": n, "measured_at": now(), **records[n]} for n in sorted(records)
        ]
        for model in models:
            if missed := Counter(join["note"] for join in model["joins"] if not join["measured"]):
                counts = "; ".join(f"{count} where {why}" for why, count in missed.items())
                run.notes.append(f"Joins of {model['node']} that were not measured: {counts}.")
        return models


def run_rows(services: WarehouseServices) -> Result:
    project = services.project
    checker = RowChecker(
        services.run,
        project,
        services.warehouse,
        services.compiler,
        services.catalog,
        services.sql,
        services.budget,
        services.workspace,
    )
    known = len(checker.run.findings)
    models = checker.check(services.selection.nodes("model"))
    services.store.update("rows", models, services.run.findings[known:])
    counted = {m["node"] for m in models if m["joins"] or m["rows"] is not None}
    missed = {gap["node"] for gap in checker.run.unchecked if gap["obstacle"] != "unsupported"}
    return Result({"models": models}, _blocks(models), subjects=counted | missed)


def gate(services: WarehouseServices, node_id: str) -> None:
    """The check behind the generic test `dex.row_population`."""
    checker = RowChecker(
        services.run,
        services.project,
        services.warehouse,
        services.compiler,
        services.catalog,
        services.sql,
        services.budget,
        services.workspace,
    )
    checker.check([services.project.nodes[node_id]], only_population=True)


def _with_inlined(project: Project, nodes: list[Node]) -> list[Node]:
    """An ephemeral parent runs as part of its child, so it is checked with it."""
    above = project.graph.ancestors(*(node.id for node in nodes), through=project.is_ephemeral)
    return [*nodes, *project.relations(filter(project.is_ephemeral, above))]


def _blocks(models: list[Model]) -> list[Block]:
    joins = [(model, join) for model in models for join in model["joins"]]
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
