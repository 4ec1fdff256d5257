"""`hazards`: suspect each model's SQL, and report what a witness proves."""

import itertools
import re
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.commands.hazards import joins, nulls, outer, picks, promises, report
from dbt_dex.commands.hazards.prove import Prover
from dbt_dex.commands.hazards.suspect import ModelUnderReview, Suspect
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.command import SUGGEST_TESTS
from dbt_dex.core.errors import CompileError
from dbt_dex.core.phrases import plural, short_name, some
from dbt_dex.core.progress import progress
from dbt_dex.core.records import Block, Obstacle, Result
from dbt_dex.core.rules import Rule
from dbt_dex.core.run import Run, now
from dbt_dex.core.store import Model
from dbt_dex.core.workspace import Workspace
from dbt_dex.project.manifest import Node
from dbt_dex.project.positions import SourceLines, source_text
from dbt_dex.report.witness import witness_blocks
from dbt_dex.sql.parse import NotBuilt, NotUnderstood
from dbt_dex.witness import files
from dbt_dex.witness.inputs import InputReader
from dbt_dex.witness.runner import FixtureRunner

UNTESTED_KEY = Rule(
    "untested_key",
    "info",
    "A join or an ordering is right only while these columns are unique, and no test says that they"
    " are. It is no bug until they repeat.",
    "Add a `unique` test, or `dex.grain` for several columns.",
)
HAZARDS_NOT_CHECKED = Rule(
    "hazards_not_checked",
    "info",
    "The model is Python, cannot be compiled or parsed, reads something that cannot be invented, or"
    " gave no row on any invented input. Silence says nothing about it.",
    "Review it yourself.",
)
_FINDERS = (joins, outer, nulls, picks, promises)
_OF_INTEREST = re.compile(
    r"(?i)\b(join|over|limit|fetch|distinct|in|all|sum|count|(arg_?)?m(ax|in)(_by)?|first|last)\b|\w_agg"
)


@dataclass(eq=False)
class Inquiry:
    node: Node
    model: ModelUnderReview | None = None
    suspects: list[Suspect] = field(default_factory=list)
    reason: str | None = None
    """Why it was not checked."""
    obstacle: Obstacle = "unsupported"
    witnesses: list[Model] = field(default_factory=list)
    tests: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Investigator:
    run: Run
    workspace: Workspace
    knowledge: Knowledge
    reader: InputReader

    def suspect(self, node: Node) -> Inquiry:
        knowledge, reading = self.knowledge, self.knowledge.reading
        try:
            if not knowledge.parents(node):
                return Inquiry(node)
            bound = knowledge.bound(node)
            if not (_OF_INTEREST.search(bound.text) or knowledge.tests(node)):
                return Inquiry(node)
            runner = FixtureRunner(reading.warehouse, reading.sql, bound, self.reader.read(bound))
            model = ModelUnderReview(runner, knowledge)
            return Inquiry(node, model, [s for each in _FINDERS for s in each.suspects(model)])
        except CompileError as error:
            return Inquiry(node, reason=str(error), obstacle="error")
        except NotBuilt as error:
            return Inquiry(node, reason=str(error), obstacle="unbuilt")
        except NotUnderstood as error:
            return Inquiry(node, reason=str(error))

    def prove(self, inquiry: Inquiry) -> None:
        model, node = inquiry.model, inquiry.node
        assert model
        prover, proven = Prover(model, self.knowledge.reading.names, self.reader), set[object]()
        lines = SourceLines(source_text(self.workspace.root, node), model.bound.text)
        for suspect in inquiry.suspects:
            # One place that breaks the tests of several columns is one finding.
            keys = {(suspect.rule, suspect.subject, k) for k in (suspect.column, id(suspect.place))}
            if keys & proven or not (witness := prover.witness(suspect)):
                continue
            proven |= keys
            finding = self.run.report(
                suspect.rule, node.id, suspect.message, suspect.fix, column=suspect.column
            )
            finding["line"], finding["subject"] = lines.of(suspect.place), suspect.subject
            found = report.record(model, suspect, witness, self.reader)
            found |= {
                "line": finding["line"],
                "message": suspect.message,
                "subject": suspect.subject,
            }
            found |= {"column": suspect.column, "unchecked_tests": prover.other_tests[1]}
            inquiry.witnesses.append(found)
            inquiry.tests += filter(None, [report.unit_test(model, suspect, witness, found)])
        if not (prover.could_run or proven):
            inquiry.reason = "it gave no row on any invented input"

    def report_untested(self, inquiries: list[Inquiry]) -> None:
        needs: dict[tuple[str, tuple[str, ...]], dict[str, None]] = defaultdict(dict)
        for model in (each.model for each in inquiries if each.model):
            for slot, columns in model.relied_on:
                needs[model.bound.parents[slot][0].id, columns][model.bound.node.name] = None
        for (parent, columns), names in needs.items():
            if any(node == parent and set(fewer) < set(columns) for node, fewer in needs):
                continue
            key, readers = " + ".join(columns), some(list(names), 3)
            text = f"{readers} {'rely' if len(names) > 1 else 'relies'} on {key} being unique."
            finding = self.run.report(
                UNTESTED_KEY, parent, text, column=columns[0] if len(columns) == 1 else None
            )
            finding["subject"] = key


def run_hazards(services: WarehouseServices) -> Result:
    run = services.run
    reader = InputReader(services.knowledge)
    investigator = Investigator(run, services.workspace, services.knowledge, reader)
    knowledge, known = investigator.knowledge, len(run.findings)
    nodes, steps, reading = services.selection.nodes("model"), itertools.count(1), threading.Lock()

    def work(node: Node) -> Inquiry:
        with reading:  # what is known of the DAG is shared, and the engine works meanwhile
            inquiry, step = investigator.suspect(node), next(steps)
        if inquiry.suspects:
            progress(f"inventing rows for {short_name(node.id)}", step, len(nodes))
            investigator.prove(inquiry)
        return inquiry

    inquiries = knowledge.reading.warehouse.each(work, nodes)
    investigator.report_untested(inquiries)
    for each in inquiries:
        for reason in each.model.untried if each.model else ():
            run.not_checked(each.node.id, "unsupported", reason)
            run.notes.append(f"Not checked in {each.node.id}: {reason}.")
        if each.reason:
            run.not_checked(each.node.id, each.obstacle, each.reason)
            run.report(HAZARDS_NOT_CHECKED, each.node.id, f"It was not checked: {each.reason}.")
    models: list[Model] = [
        {"node": each.node.id, "status": "not_checked" if each.reason else "checked"}
        | {"reason": each.reason, "suspects": len(each.suspects), "measured_at": now()}
        for each in inquiries
    ]
    kept = [m | {"witnesses": each.witnesses} for m, each in zip(models, inquiries, strict=True)]
    own = [each for each in run.findings[known:] if each["rule"] != UNTESTED_KEY.name]
    services.store.update("hazards", knowledge.project.nodes, knowledge.project.stamped(kept, own))
    data = {"witnesses": [w for each in inquiries for w in each.witnesses], "models": models}
    if folder := run[SUGGEST_TESTS]:
        data["files"] = _write(run, knowledge, inquiries, investigator.workspace.root / folder)
    return Result(data, _blocks(data))


def _write(run: Run, knowledge: Knowledge, inquiries: list[Inquiry], folder: Path) -> list[Any]:
    written = []
    for each in (each for each in inquiries if each.tests):
        path = files.path_for(folder, each.node, "hazards")
        if reason := files.obstacle(path, knowledge.with_macros, each.node):
            run.notes.append(f"No test is written for {each.node.name}: {reason}.")
        else:
            files.write_tests(path, files.HAZARDS, each.tests)
            written.append(str(path))
    return written


def _blocks(data: dict[str, Any]) -> list[Block]:
    checked = sum(model["status"] == "checked" for model in data["models"])
    text = f"{plural(len(data['witnesses']), 'hazard')} proven in {checked:,} of"
    blocks: list[Block] = [{"text": f"{text} {plural(len(data['models']), 'model')} checked."}]
    for witness in data["witnesses"]:
        line = f", line {witness['line']}" if witness["line"] else ""
        blocks += [{"heading": f"{witness['rule']} in {short_name(witness['node'])}{line}"}]
        blocks += [{"text": witness["message"]}, *witness_blocks(witness)]
    return blocks + ([{"text": f"Wrote {some(data['files'])}."}] if data.get("files") else [])
