"""`hazards`: look for bugs in each model's SQL, and prove them on invented rows where needed."""

import itertools
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.command import SUGGEST_TESTS
from dbt_dex.core.errors import CompileError
from dbt_dex.core.phrases import short_name
from dbt_dex.core.progress import progress
from dbt_dex.core.records import Finding, Obstacle, Result, put_mark
from dbt_dex.core.run import Run, now
from dbt_dex.core.workspace import Workspace
from dbt_dex.project.manifest import Node
from dbt_dex.project.positions import SourceMap, source_text
from dbt_dex.project.variables import Variables
from dbt_dex.report.witness import hazard_blocks
from dbt_dex.results.records import Model
from dbt_dex.rules.catalog import checks_of
from dbt_dex.rules.hazards._review import Hazard, ModelUnderReview
from dbt_dex.rules.hazards.hazards_not_checked import HAZARDS_NOT_CHECKED
from dbt_dex.rules.hazards.unstable_pick import UNSTABLE_PICK
from dbt_dex.rules.hazards.untested_key import report_untested_keys
from dbt_dex.sql.parse import NotBuilt, NotUnderstood
from dbt_dex.witness import files
from dbt_dex.witness.claims import Prover, Witness
from dbt_dex.witness.engine import WarehouseEngine
from dbt_dex.witness.inputs import InputReader
from dbt_dex.witness.report import witness_rows
from dbt_dex.witness.runner import FixtureRunner
from dbt_dex.witness.unit_tests import UnitTest, definition

_FIRST = ("partial_key_join", "outer_join_undone", "null_trap", "unstable_pick")
"""A model's hazards are listed in this order, causes before the tests that they break."""


@dataclass(eq=False)
class Review:
    """What is suspected of one model, and what has been proven."""

    node: Node
    model: ModelUnderReview | None = None
    hazards: list[Hazard] = field(default_factory=list)
    reason: str | None = None
    """Why it was not checked."""
    obstacle: Obstacle = "unsupported"
    witnesses: list[Model] = field(default_factory=list)
    tests: list[UnitTest] = field(default_factory=list)
    proven: list[tuple[Hazard, Finding]] = field(default_factory=list)


@dataclass
class Reviewer:
    """Asks each rule for a model's possible bugs, and reports those that rows prove."""

    run: Run
    workspace: Workspace
    knowledge: Knowledge
    reader: InputReader

    @cached_property
    def variables(self) -> Variables:
        return Variables(self.workspace.root, self.workspace.var_scopes[-1])

    def read(self, node: Node) -> Review:
        knowledge, reading = self.knowledge, self.knowledge.reading
        try:
            bound = knowledge.bound(node)
            engine = WarehouseEngine(reading.warehouse, reading.sql)
            runner = FixtureRunner(engine, bound, self.reader.read(bound))
            model = ModelUnderReview(Prover(runner, self.reader), self.variables)
            checks = {rule.name: check for rule, check in checks_of("hazards")}
            names = dict.fromkeys([*_FIRST, *checks])
            found = (each for name in names for each in checks[name](model))
            # No rows can be invented for a model that has no parent.
            return Review(node, model, [each for each in found if bound.parents or not each.checks])
        except CompileError as error:
            return Review(node, reason=str(error), obstacle="error")
        except NotBuilt as error:
            return Review(node, reason=str(error), obstacle="unbuilt")
        except NotUnderstood as error:
            return Review(node, reason=str(error))

    def prove(self, review: Review) -> None:
        model, node = review.model, review.node
        assert model
        prover, proven = model.prover, set[object]()
        source = SourceMap(source_text(self.workspace.root, node), model.bound.text, model.dialect)
        for hazard in review.hazards:
            # One place that breaks the tests of several columns is one finding.
            keys = {(hazard.rule, hazard.subject, k) for k in (hazard.column, id(hazard.place))}
            if keys & proven:
                continue
            claim = model.claim(hazard) if hazard.checks else None
            witness = prover.witness(claim) if claim else None
            if claim and not witness:
                continue
            proven |= keys
            finding = self.run.report(
                hazard.rule,
                node.id,
                hazard.message,
                hazard.fix,
                severity=hazard.severity,
                column=hazard.column,
            )
            name = hazard.jinja
            put_mark(finding, source.quoting(name, "var") if name else source.mark(hazard.place))
            finding["subject"] = hazard.subject
            finding["clause"] = model.digest(hazard)
            review.proven.append((hazard, finding))
            if not (claim and witness):
                continue
            is_tie = hazard.rule is UNSTABLE_PICK
            rows = witness_rows(prover, claim, witness, hazard.shown, is_tie)
            about: Model = {"node": node.id, "rule": hazard.rule.name, "line": finding["line"]}
            about |= {"message": hazard.message, "subject": hazard.subject, "column": hazard.column}
            review.witnesses.append({**about, **rows})
            review.tests += _unit_tests(prover, hazard, witness, rows["columns"])
        if any(each.checks for each in review.hazards) and not (
            prover.could_run or review.witnesses
        ):
            review.reason = "it gave no row on any invented input"


def review_models(services: WarehouseServices) -> list[Review]:
    """Reports what it finds in the selected models."""
    run, knowledge = services.run, services.knowledge
    reviewer = Reviewer(run, services.workspace, knowledge, InputReader(knowledge))
    nodes, steps = services.selection.nodes("model"), itertools.count(1)

    def work(node: Node) -> Review:
        with reviewer.reader.lock:  # the engine works for other threads meanwhile
            review, step = reviewer.read(node), next(steps)
        if any(each.checks for each in review.hazards):
            progress(f"inventing rows for {short_name(node.id)}", step, len(nodes))
        if review.hazards:
            reviewer.prove(review)
        return review

    reviews = knowledge.reading.warehouse.each(work, nodes)
    report_untested_keys(run, [each.model for each in reviews if each.model])
    return reviews


def run_hazards(services: WarehouseServices) -> Result:
    run, knowledge, known = services.run, services.knowledge, len(services.run.findings)
    reviews = review_models(services)
    for each in reviews:
        for reason in each.model.untried if each.model else ():
            run.not_checked(each.node.id, "unsupported", reason)
            run.notes.append(f"Not checked in {each.node.id}: {reason}.")
        if each.reason:
            run.not_checked(each.node.id, each.obstacle, each.reason)
            run.report(HAZARDS_NOT_CHECKED, each.node.id, f"It was not checked: {each.reason}.")
    models: list[Model] = [
        {"node": each.node.id, "status": "not_checked" if each.reason else "checked"}
        | {"reason": each.reason, "suspects": len(each.hazards), "measured_at": now()}
        for each in reviews
    ]
    kept = [m | {"witnesses": each.witnesses} for m, each in zip(models, reviews, strict=True)]
    checked = [each.node.id for each in reviews if not each.reason]
    services.locator.report_waivers(run, [each.node.id for each in reviews], checked)
    services.store.update("hazards", kept, run.findings[known:])
    data: Model = {"witnesses": [w for each in reviews for w in each.witnesses], "models": models}
    if folder := run[SUGGEST_TESTS]:
        data["files"] = _write(run, knowledge, reviews, services.workspace.root / folder)
    return Result(data, hazard_blocks(data))


def _unit_tests(
    prover: Prover, hazard: Hazard, witness: Witness, shown: list[str]
) -> list[UnitTest]:
    """One that fails until the bug is fixed, where the right answer is certain."""
    if not (correct := witness.correct):
        return []
    words = re.findall(r"[a-z0-9]+", f"{hazard.rule.name} {hazard.subject}".lower())
    name = "_".join([prover.runner.bound.node.name, "has_no", *words[:8]])
    about = f"Fails until this is fixed. {hazard.message}"
    expected = correct.records([each for each in shown if each in correct.names] or correct.names)
    return [definition(prover.runner, name, about, witness.fixture, expected)]


def _write(run: Run, knowledge: Knowledge, reviews: list[Review], folder: Path) -> list[str]:
    written = []
    for each in (each for each in reviews if each.tests):
        path = files.path_for(folder, each.node, "hazards")
        if reason := files.obstacle(path, knowledge.with_macros, each.node):
            run.notes.append(f"No test is written for {each.node.name}: {reason}.")
        else:
            files.write_tests(path, files.HAZARDS, each.tests)
            written.append(str(path))
    return written
