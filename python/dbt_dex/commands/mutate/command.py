"""`mutate`: choose the mutants, run the experiment, and score each model's tests."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbt_dex.commands import mutate as options
from dbt_dex.commands.mutate.equivalents import Equivalence
from dbt_dex.commands.mutate.experiment import Experiment
from dbt_dex.commands.mutate.model import ModelReader, ModelUnderTest
from dbt_dex.commands.mutate.results import report_survivor, score
from dbt_dex.commands.mutate.scope import MutantScope
from dbt_dex.commands.mutate.suggest.command import Suggester
from dbt_dex.commands.mutate.suggest.data_tests import DataTests
from dbt_dex.commands.mutate.suggest.faults import KnownFaults
from dbt_dex.commands.mutate.verdict_cache import VerdictCache
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.command import ALLOW_PRODUCTION, SUGGEST_TESTS
from dbt_dex.core.errors import CompileError
from dbt_dex.core.files import write_atomically
from dbt_dex.core.lab import Laboratory, refuse_production
from dbt_dex.core.phrases import percent
from dbt_dex.core.progress import progress
from dbt_dex.core.records import Result
from dbt_dex.core.run import Run
from dbt_dex.core.unchecked import obstacle_of
from dbt_dex.report.mutation import mutation_blocks, stryker_report
from dbt_dex.rules.mutate.low_mutation_score import LOW_MUTATION_SCORE
from dbt_dex.rules.mutate.model_not_mutated import MODEL_NOT_MUTATED
from dbt_dex.sql.parse import NotUnderstood
from dbt_dex.witness.inputs import InputReader


@dataclass
class _Mutator:
    run: Run
    reader: ModelReader
    verdicts: VerdictCache
    scope: MutantScope
    laboratory: Laboratory
    experiment: Experiment
    inputs: InputReader
    suggester: Suggester

    def subjects(self) -> list[ModelUnderTest]:
        progress("finding the places for defects")
        subjects = [self.reader.read(node) for node in self.scope.nodes()]
        if not self.scope.budget.is_limited:
            self.verdicts.identify(subjects)
        for subject in subjects:
            suggested = self.suggester.stamp(subject) if self.run[SUGGEST_TESTS] else None
            if self.scope.is_partial or not self.verdicts.recall_whole(subject, suggested):
                self.reader.find_mutants(subject)
        self.scope.narrow(subjects)
        return subjects

    def measure(self, subjects: list[ModelUnderTest]) -> None:
        if not (ready := self.scope.affordable([each for each in subjects if each.mutants])):
            return
        if self.scope.budget.is_limited:
            self.verdicts.identify(ready)
        for subject in ready:
            self.verdicts.recall(subject)
        with self.laboratory(self.run.notes) as lab:
            self.experiment.conduct(lab, ready)
            progress("looking for equivalent mutants")
            for subject in ready:
                self._set_aside(subject)
                subject.state["finished"] = True
            if self.run[SUGGEST_TESTS]:
                with self.run.within_cap("the suggested tests"):
                    self.suggester.suggest(lab, ready)

    def _set_aside(self, subject: ModelUnderTest) -> None:
        """What today's rows or a test can tell from the model is never set aside."""
        unseen = [
            mutant
            for mutant in subject.survivors
            if mutant.record["equivalence"] != "distinguishable" and not mutant.incremental
            if not (mutant.record["warned_by"] or mutant.record["killed_downstream_by"])
        ]
        with suppress(NotUnderstood, CompileError), self.run.within_cap(subject.node.id):
            if unseen:
                bound = self.inputs.knowledge.bound(subject.node)
                proofs, slotted = Equivalence(bound, self.inputs), subject.slotted(bound)
                for mutant in unseen:
                    defect = slotted.counterpart(mutant.defect, mutant.variant)
                    is_whole = defect and len(defect.copies) == len(mutant.defect.copies)
                    if defect and is_whole and (reason := proofs.reason(defect)):
                        mutant.record["equivalent_because"] = reason


def run_mutate(services: WarehouseServices) -> Result:
    run, workspace = services.run, services.workspace
    reader = ModelReader(workspace, services.knowledge)
    verdicts = VerdictCache(run, services.store, services.knowledge)
    scope = MutantScope(
        run,
        services.project,
        workspace,
        services.compiler,
        services.selection,
        services.budget,
        services.catalog,
    )
    experiment = Experiment(
        run, services.project, services.warehouse, services.sql, services.names, verdicts
    )
    inputs = InputReader(services.knowledge)
    data_tests = DataTests(services.knowledge)
    faults = KnownFaults(services)
    suggester = Suggester(run, workspace, verdicts, inputs, data_tests, faults)
    mutator = _Mutator(
        run, reader, verdicts, scope, services.laboratory, experiment, inputs, suggester
    )
    refuse_production(workspace.target, run[ALLOW_PRODUCTION], "mutation testing")
    subjects = mutator.subjects()
    try:
        mutator.measure(subjects)
    finally:  # what is known so far is shown, and the next run goes on from it
        mutator.verdicts.keep(*subjects, now=True)
        models = [_reported(run, subject) for subject in subjects]

    models.sort(key=lambda model: (model["score"] is None, model["score"], model["node"]))
    mutants = [mutant for model in models for mutant in model["mutants"]]
    counts = Counter(mutant["status"] for mutant in mutants)
    data = {
        "score": score(mutants),
        "counts": {name: counts[name] for name in ("killed", "survived", "rejected", "timeout")},
        "equivalent": sum(len(model["equivalent"]) for model in models),
        "reused": sum(subject.recalled for subject in subjects),
        "models": models,
        "suggested": mutator.suggester.summary(subjects) if run[SUGGEST_TESTS] else None,
    }
    _require_score(run, score(mutants), models)
    if path := run[options.REPORT]:
        report = stryker_report(models, {subject.node.id: subject.source for subject in subjects})
        workspace.refuse_secrets(report)
        write_atomically(Path(path), json.dumps(report, indent=1) + "\n")
    return Result(data, mutation_blocks(data))


def _reported(run: Run, subject: ModelUnderTest) -> dict[str, Any]:
    record = subject.result()
    node, mutants = record["node"], record["mutants"]
    if record["left_out"] and node in run.left_out:
        run.not_checked(node, "budget", "it does not fit the budget")
    if why := record["not_mutated"]:
        run.not_checked(node, obstacle_of(why) if subject.has_failed else "unsupported", why)
        run.report(MODEL_NOT_MUTATED, node, f"It was not mutated: {record['not_mutated']}.")
    for test, why in record["excluded_tests"].items():
        run.notes.append(f"{test} cannot kill mutants of {node}: {why}.")
    for key, lead in (("not_compared", "Survivors were not compared"), ("caution", "Take care")):
        if record[key]:
            run.notes.append(f"{lead} in {node}: {record[key]}.")
    for mutant in (each for each in mutants if each["status"] == "survived"):
        report_survivor(run, node, mutant)
    return record


def _require_score(run: Run, total: float | None, models: list[dict[str, Any]]) -> None:
    least = run[options.MIN_SCORE]
    unjudged = total is None and any(model["not_mutated"] or model["mutants"] for model in models)
    if least and (unjudged or (total is not None and total < least)):
        text = f"The run scores {percent(total)}, below `min_score` of {percent(least)}."
        run.report(LOW_MUTATION_SCORE, models[0]["node"], text)
