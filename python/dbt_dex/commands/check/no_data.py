"""`check --no-data`: `plan`, the proofs that assume nothing, and the rules that read only SQL.

It stores nothing, and its verdict is `fail` or `partial`, never `pass`.
"""

from dataclasses import replace
from functools import partial

from dbt_dex.built.written import WrittenKnowledge
from dbt_dex.changes.edits import Edits
from dbt_dex.changes.inputs import record_inputs
from dbt_dex.commands.check import ACCEPT, ALL, MUTATE
from dbt_dex.commands.check.refactoring import Refactorings
from dbt_dex.commands.check.screen import first_screen
from dbt_dex.commands.check.untyped_proofs import UntypedProver
from dbt_dex.commands.hazards.command import Reviewer
from dbt_dex.commands.mutate import MIN_SCORE
from dbt_dex.commands.plan import PLAN_COMMAND
from dbt_dex.commands.plan.command import run_plan
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.command import AGAINST, FORMAT
from dbt_dex.core.errors import CompileError, DexError, NeedsWarehouse
from dbt_dex.core.phrases import plural, short_name, some
from dbt_dex.core.records import Block, Envelope, Finding, Result, failing, is_open
from dbt_dex.core.run import Run
from dbt_dex.core.unchecked import sentences
from dbt_dex.project.manifest import Node
from dbt_dex.report.findings import finding_blocks
from dbt_dex.report.ranking import FindingGroup, ranked
from dbt_dex.results.current import errors_and_warnings
from dbt_dex.rules.plan.unknown_columns import UNKNOWN_COLUMNS
from dbt_dex.semantics.lineage import Lineage
from dbt_dex.witness.inputs import InputReader

NOT_DONE = (
    "No data was read, so these did not run: `map`, `rows`, `contracts`, `replay`, the comparison"
    " of rows by `diff`, proofs that need a test or a column's type, and the `hazards` that"
    " invented rows must show. `dbt-dex check` runs them on a built project."
)


def run_no_data(services: WarehouseServices) -> Result:
    run, workspace, against = services.run, services.workspace, services.run[AGAINST]
    if workspace.stand_ins is None:
        raise DexError("An operation runs on a connection, so use `dbt-dex check --no-data`.")
    if run[ACCEPT] or run[MUTATE] or run[MIN_SCORE] is not None or run.slice:
        raise DexError("`accept`, mutation testing and slices need data, so leave out `no_data`.")
    run.notes.extend([NOT_DONE, *workspace.stand_ins])
    models = services.selection.nodes("model")
    project = services.sides.read(None, against)[1] if against else services.compiled.project
    lineage = Lineage(project, workspace.root)
    knowledge = WrittenKnowledge(
        services.project, services.compiler, services.catalog, services.reading, lineage
    )
    data: dict[str, object] = {"no_data": True, "proofs": [], "not_checked": []}
    hops: dict[str, int] = {}
    if against:
        before = services.sides.read(None, against)[0]
        variables = record_inputs(project, workspace.root, workspace)
        edits = Edits(before, project, variables, workspace.root)
        refactorings = Refactorings(run, services.sides, knowledge)
        obstacles = UntypedProver(edits, refactorings, knowledge).obstacles()
        proven = {key for key, obstacle in obstacles.items() if not obstacle}
        data["plan"] = plan = run_plan(services.part(PLAN_COMMAND, run), proven).data
        data["proofs"] = [
            {"node": key, "proof": "unknown" if obstacle else "proven", "obstacle": obstacle}
            for key, obstacle in obstacles.items()
        ]
        _excuse_unknown_columns(run, knowledge)
        _drop_excluded(services)
        hops = plan["reached"]
        # As in a whole check, a proven edit does not answer for the faults that it kept.
        models = [node for node in models if hops.get(node.id) == 0 and node.id not in proven]
    data["reviewed"] = _review(services, knowledge, models)
    findings = list(map(services.settled, run.findings))
    services.accepted.mark(findings)
    has_failed = failing(findings, run.options["fail_on"], only_new=True)
    data["verdict"] = "fail" if has_failed else "partial"
    data["baseline"] = services.accepted.path.name if services.accepted.path.exists() else None
    groups = ranked(findings, services.project, hops)
    return Result(data, report=partial(_report, run, groups), subjects=[])


def _excuse_unknown_columns(run: Run, knowledge: WrittenKnowledge) -> None:
    """Columns that only the warehouse could list are a gap in this check, and no finding."""

    def gap(finding: Finding) -> str | None:
        if finding["rule"] != UNKNOWN_COLUMNS.name or finding["column"]:
            return None
        if finding["node"].startswith("source."):
            return None
        try:
            knowledge.compiler.compile(finding["node"])
        except CompileError as error:
            return str(error) if isinstance(error, NeedsWarehouse) else None
        is_read = knowledge.lineage.of(finding["node"]).read
        return "only the warehouse knows all of its columns" if is_read else None

    for finding in list(run.findings):
        if reason := gap(finding):
            run.findings.remove(finding)
            replace(run, command="plan").not_checked(finding["node"], "unsupported", reason)


def _drop_excluded(services: WarehouseServices) -> None:
    """`plan` takes no selector, but the hook must not fail on a model that is not committed."""
    run = services.run
    selection = replace(services.selection, run=replace(run.aside(select=[]), reach=None))
    excluded = {node.id for node in services.project.of_kind("model")}
    excluded -= {node.id for node in selection.nodes("model")}
    run.findings[:] = [finding for finding in run.findings if finding["node"] not in excluded]


def _review(
    services: WarehouseServices, knowledge: WrittenKnowledge, models: list[Node]
) -> list[str]:
    """Report the hazards that need no invented rows, and give the models that could be read."""
    run = replace(services.run, command="hazards")
    reviewer = Reviewer(run, services.workspace, knowledge, InputReader(knowledge))
    reviews = list(map(reviewer.read, models))
    for review in reviews:
        if review.reason:
            run.not_checked(review.node.id, "unsupported", review.reason)
        else:
            review.hazards = [each for each in review.hazards if not each.checks]
            reviewer.prove(review)
    return [review.node.id for review in reviews if not review.reason]


def _report(run: Run, groups: list[FindingGroup], envelope: Envelope) -> list[Block]:
    data, findings = envelope["data"], envelope["findings"]
    counts = errors_and_warnings(findings, only_new=bool(data["baseline"]))
    line = f"No data was read. The SQL alone shows {counts}, which is no verdict on the rest."
    if data["verdict"] == "fail":
        line = f"The check failed: {counts}. No data was read."
    blocks: list[Block] = [{"heading": f"dbt-dex: {line}"}]
    if run[ALL]:
        blocks += finding_blocks(findings, envelope)
    else:
        blocks += first_screen(groups, envelope, run[FORMAT] == "markdown")
    done = [f"The rules that need only SQL read {plural(len(data['reviewed']), 'model')}."]
    if proven := [short_name(each["node"]) for each in data["proofs"] if not each["obstacle"]]:
        done.insert(0, f"Proven the same on all data: {some(proven, 5)}.")
    if "plan" not in data:
        done.append("No commit was compared with, so `plan` and the proofs did not run.")
    elif not data["plan"]["reached"]:
        done = [f"No model differs from {run[AGAINST]}."]
    hidden = [f for f in findings if not (is_open(f) and f["new"]) or f["severity"] == "info"]
    if hidden and not run[ALL]:
        done.append(f"`--all` shows {len(hidden):,} more: accepted, waived or for information.")
    gaps = [
        f"{short_name(each['node'])} may give other rows: {each['obstacle'].rstrip('.')}."
        for each in data["proofs"]
        if each["obstacle"]
    ]
    lines = [*_few(run, gaps), *_few(run, sentences(data["not_checked"]))]
    parts: list[Block] = [{"bullets": lines}] if lines else []
    parts.append({"text": " ".join(envelope["notes"])})
    return [*blocks, {"text": " ".join(done)}, {"heading": "Not checked", "parts": parts}]


def _few(run: Run, lines: list[str], most: int = 5) -> list[str]:
    if run[ALL] or len(lines) <= most:
        return lines
    return [*lines[:most], f"And {len(lines) - most:,} more, which `--all` shows."]
