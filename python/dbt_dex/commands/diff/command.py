"""`diff`: run the baseline's SQL and today's over the same built parents, and compare the rows."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.changes.edits import BUILT, Edits
from dbt_dex.changes.inputs import record_inputs
from dbt_dex.changes.model_sql import NEW, ModelSql
from dbt_dex.commands.diff import IGNORE_COLUMNS, SHOW_SQL, TOLERANCE
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.command import AGAINST, ALLOW_PRODUCTION, EXCLUDE, NAMED, SELECT, STATE
from dbt_dex.core.errors import DexError
from dbt_dex.core.lab import Lab, Laboratory, is_production
from dbt_dex.core.phrases import count, outcome_counts, plural, short_name, some
from dbt_dex.core.records import Block, Finding, Result
from dbt_dex.core.run import Run, Unfinished, now
from dbt_dex.core.slice import Read, Slice
from dbt_dex.measure.comparison.compare import Comparer
from dbt_dex.measure.diff.concentration import where_total_sits
from dbt_dex.measure.diff.outcomes import Recorder
from dbt_dex.measure.diff.versions import Versions
from dbt_dex.measure.diff.walk import ChangeWalk
from dbt_dex.project.manifest import Project
from dbt_dex.report.impact import ImpactWriter, impact_blocks
from dbt_dex.results.comparisons import ModelDiff, ignored_in_words, proof_in_words
from dbt_dex.results.records import ChangeImpact, LastRun
from dbt_dex.rules.diff.latent_change import report_latent_change
from dbt_dex.rules.diff.not_compared import report_not_compared
from dbt_dex.rules.diff.rows_changed import report_rows_changed


def run_diff(services: WarehouseServices) -> Result:
    run, workspace, store = services.run, services.workspace, services.store
    reading, compiler, names = services.reading, services.compiler, services.column_names
    known, selected = len(run.findings), {node.id for node in services.selection.nodes(*BUILT)}
    slicer = services.slicer  # a bad `where` is refused before the baseline is compiled
    before, after = services.sides.read(run[STATE], run[AGAINST], whole=False)
    edits = Edits(before, after, record_inputs(after, workspace.root, workspace), workspace.root)
    run.notes.extend(edits.doubts())
    sql, built = ModelSql(edits, compiler, reading.sql, reading.warehouse.dialect), names.built
    names.add_baseline(before)
    # Its own, since `check` goes on to defer other relations than it does now.
    knowledge = Knowledge(services.project, compiler, services.catalog, reading)
    with _scratch(run, workspace.target, services.laboratory) as lab:
        versions = Versions(edits, sql, reading, compiler, services.budget, built, lab)
        leeway = run[TOLERANCE], run[IGNORE_COLUMNS]
        walk = ChangeWalk(run, versions, Comparer(reading), names, knowledge, *leeway, slicer)
        is_finished = False
        with suppress(KeyboardInterrupt):  # it is raised again, with what was finished
            walk.down_to(selected)
            is_finished = True
        recorder = Recorder(run, services.project, versions, names, walk.outcomes)
        models = recorder.records(selected, run[SHOW_SQL])
        if is_finished:
            _locate_total(services, walk, ImpactWriter(after, models, [], False))

    proven = {m["node"] for m in models if m["proof"] == "proven" and m["status"] == "same"}
    for model in models:
        if witness := model["witness"]:
            report_latent_change(run, after, witness, proven)
        if model["status"] == "not_compared":
            report_not_compared(run, model)
        elif model["status"] == "different":
            report_rows_changed(run, model)
    unaffected = sorted(selected & versions.unaffected - walk.outcomes.keys())
    statuses = Counter[str](model["status"] for model in models)
    summary = {"unaffected": len(unaffected)}
    summary |= {status: statuses[status] for status in ("same", "different", "not_compared")}
    if slicer:
        summary["same_in_slice"] = statuses["same_in_slice"]
        _cover(slicer.asked, models)
    data: dict[str, object] = {"models": models, "unaffected": unaffected, "summary": summary}
    same = {model["node"] for model in models if model["status"] == "same"}
    data["identical"] = sorted(same & versions.unaffected)
    if not is_finished:
        raise Unfinished(Result(data, _blocks("Compared so far", summary, models)))
    run.notes.extend(ignored_in_words(run[IGNORE_COLUMNS], models))

    kept = [{k: v for k, v in model.items() if k != "sql"} for model in models]
    against = run[AGAINST] or run[STATE] or "the snapshot"
    last_run = LastRun(at=now(), against=against, summary=summary)
    store.update("diff", kept, run.findings[known:], last_run=last_run)
    findings = list(map(services.settled, run.findings[known:]))
    data["impact"] = change_impact(run, after, models, findings)
    heading, *details = _blocks(_title(summary, models), summary, models)
    return Result(data, [heading, *impact_blocks(data), *details])


def _locate_total(services: WarehouseServices, walk: ChangeWalk, writer: ImpactWriter) -> None:
    if not (leading := writer.leading_total()):
        return
    model, column = leading
    outcome, rerun = walk.outcomes[model["node"]], walk.outcomes.keys() - walk.versions.unaffected
    if services.column_names.may_hold_values(outcome.node):
        return
    if words := where_total_sits(outcome, column, walk.versions, services.disclosure, rerun):
        model["sits"] = {column: words}


def change_impact(
    run: Run, project: Project, models: list[ModelDiff], findings: list[Finding]
) -> ChangeImpact:
    is_narrowed = any(run.options[option.name] for option in (SELECT, EXCLUDE, NAMED))
    has_tolerance = bool(run.options.get(TOLERANCE.name))
    return ImpactWriter(project, models, findings, is_narrowed, has_tolerance).impact()


@contextmanager
def _scratch(
    run: Run, target: str | None, laboratory: Laboratory
) -> Iterator[Callable[[], Lab | None]]:
    """Scratch space that is opened when it is first asked for, where it can be."""
    lock = threading.Lock()

    @cache
    def opened() -> Lab | None:
        if is_production(target) and not run[ALLOW_PRODUCTION]:
            why = f"`{target}` looks like production, and `allow_production` is not set."
        else:
            try:
                return stack.enter_context(laboratory(run.notes))
            except DexError as error:
                why = str(error)
        run.notes.append(f"Compared by plain reads, with no scratch space. {why}")
        return None

    def lab() -> Lab | None:
        with lock:
            return opened()

    with ExitStack() as stack:
        yield lab


def _cover(asked: Slice, models: list[ModelDiff]) -> None:
    for model in models:
        by = model.get("slice", [])
        read: Read = "slice" if by else "whole"
        asked.cover(
            "diff", model["node"], "nothing" if model["status"] == "not_compared" else read, by
        )


def _title(summary: dict[str, int], models: list[ModelDiff]) -> str:
    if summary["different"]:
        title = f"The change alters {plural(summary['different'], 'model')}"
        title += " or more" if "same_in_slice" in summary else ""
    elif any(m["status"] == "not_compared" and m["reason"] != NEW for m in models):
        title = "Not every model could be compared"
    elif refuted := sum(m["proof"] == "refuted" for m in models):
        title = f"Other data than today's would alter {plural(refuted, 'model')}"
    elif summary.get("same_in_slice"):
        title = "No difference in the slice"
    elif summary["same"] and all(m["proof"] == "proven" for m in models if m["status"] == "same"):
        title = "The numbers are proven the same"
    elif summary["same"]:
        title = "The numbers are the same on today's data"
    else:
        title = "The change only adds models" if models else "No model is edited"
    if not summary["different"] and any("ignored" in model for model in models):
        title += ", leaving out the ignored columns"
    return title


def _blocks(title: str, summary: dict[str, int], models: list[ModelDiff]) -> list[Block]:
    counts = outcome_counts(summary)
    found: list[Block] = [{"heading": f"{title}{counts and f' ({counts})'}."}]
    if models:
        head = ["model", "rows", "proof", "key", "before", "after", "added", "removed", "changed"]
        found.append({"table": [head, *map(_table_row, models)]})
    for model in models:
        name = short_name(model["node"])
        if model["assumes"] or model["obstacle"]:
            found.append({"text": f"{name}: {proof_in_words(model)}."})
        if unstable := [c["name"] for c in model["columns"] if c["change"] == "unstable"]:
            found.append({"text": f"Unstable in {name}, and left out: {some(unstable)}."})
        if sql := model.get("sql"):
            found += [
                {"text": f"The rows of {name} that differ:"},
                {"code": sql, "language": "sql"},
            ]
    return found


def _table_row(model: ModelDiff) -> list[str]:
    words = (
        short_name(model["node"]),
        model["status"].replace("_", " "),
        model["proof"] or "",
        ", ".join(model["key"] or []),
    )
    sizes = model["rows_before"], model["rows_after"]
    changes = model["rows_added"], model["rows_removed"], model["rows_changed"]
    if model["proof"] == "proven" and sizes == (None, None):
        return [*words, *("" for _ in (*sizes, *changes))]  # nothing had to be counted
    return [*words, *(count(number, True) for number in (*sizes, *changes))]
