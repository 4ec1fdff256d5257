"""`mutate`: choose the mutants, run the experiment, and score each model's tests."""

import json
import re
from collections import Counter, defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

from dbt_dex.commands import mutate as options
from dbt_dex.commands.mutate.experiment import Experiment
from dbt_dex.commands.mutate.results import report_survivor
from dbt_dex.commands.mutate.subject import Mutant, Subject, SubjectReader, parents_of
from dbt_dex.commands.mutate.suggest.command import Suggester
from dbt_dex.core.command import ALLOW_PRODUCTION, SUGGEST_TESTS
from dbt_dex.core.errors import DexError
from dbt_dex.core.files import write_atomically
from dbt_dex.core.lab import Laboratory, refuse_production
from dbt_dex.core.phrases import percent, plural
from dbt_dex.core.progress import progress
from dbt_dex.core.records import Result
from dbt_dex.core.rules import Rule
from dbt_dex.core.run import Run, now
from dbt_dex.core.store import Store
from dbt_dex.core.workspace import Workspace
from dbt_dex.profiler.calls import Budget, Catalog, Selection
from dbt_dex.project.manifest import Node, Project
from dbt_dex.report.mutation import mutation_blocks, stryker_report

LOW_MUTATION_SCORE = Rule(
    "low_mutation_score",
    "error",
    "The run's score is below `min_score`.",
    "Add tests for the survivors, starting with this model, the weakest.",
)
MODEL_NOT_MUTATED = Rule(
    "model_not_mutated",
    "info",
    "The model is Python, or cannot be compiled, parsed or built, so its tests were not measured.",
    "Review its tests yourself.",
)


def run_mutate(
    run: Run,
    project: Project,
    workspace: Workspace,
    store: Store,
    selection: Selection,
    budget: Budget,
    catalog: Catalog,
    laboratory: Laboratory,
    reader: SubjectReader,
    experiment: Experiment,
    suggester: Suggester,
) -> Result:
    refuse_production(workspace.target, run[ALLOW_PRODUCTION], "mutation testing")
    shard = _shard(run[options.SHARD])
    store.models("mutate", project.nodes)  # a damaged file should stop the run now, not at its end
    progress("finding the places for defects")
    subjects = [reader.read(node) for node in selection.nodes("model")]
    ids = [mutant.id for subject in subjects for mutant in subject.mutants]
    _narrow(run, subjects, shard)
    suggested = None
    if ready := _affordable(project, budget, catalog, [s for s in subjects if s.mutants]):
        with laboratory(run.notes) as lab:
            try:
                experiment.conduct(lab, ready)
            except KeyboardInterrupt:  # what is known so far is shown
                for subject in ready:
                    _finish(run, subject)
                raise
            if folder := run[SUGGEST_TESTS]:
                with run.within_cap("the suggested tests"):
                    suggested = suggester.suggest(lab, ready, workspace.root / folder)

    models = [_finish(run, subject) for subject in subjects]
    models.sort(key=lambda model: (model["score"] is None, model["score"], model["node"]))
    measured = [model for model in models if model["mutants"] or not model["left_out"]]
    store.update("mutate", project.nodes, measured, lambda old, new: _completed(new, old, ids))
    mutants = [mutant for model in models for mutant in model["mutants"]]
    counts = Counter(mutant["status"] for mutant in mutants)
    data = {
        "score": _score(mutants),
        "counts": {name: counts[name] for name in ("killed", "survived", "rejected", "timeout")},
        "models": models,
        "suggested": suggested,
    }
    _require_score(run, _score(mutants), models)
    if path := run[options.REPORT]:
        report = stryker_report(models, {subject.node.id: subject.source for subject in subjects})
        workspace.refuse_secrets(report)
        write_atomically(Path(path), json.dumps(report, indent=1) + "\n")
    return Result(data, mutation_blocks(data))


def _completed(new: dict[str, Any], old: dict[str, Any], ids: list[str]) -> dict[str, Any]:
    """A part of a model's result, with the stored verdicts on the mutants that it left out."""
    if not new["left_out"] or old.get("basis") != new["basis"]:
        return new
    known = {mutant["id"]: mutant for mutant in [*old.get("mutants", []), *new["mutants"]]}
    mutants = [known[key] for key in ids if key in known]
    if not (kept := len(mutants) - len(new["mutants"])):
        return new
    return new | {
        "mutants": mutants,
        "score": _score(mutants),
        "left_out": new["left_out"] - kept,
        "measured_at": old.get("measured_at", new["measured_at"]),
    }


def _shard(text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text or "1/1")
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise DexError(f"`shard` must be k/n with k from 1 to n, such as 2/4, not `{text}`.")
    return int(match[1]), int(match[2])


def _narrow(run: Run, subjects: list[Subject], shard: tuple[int, int]) -> None:
    """Apply the cap, which takes from each operator in turn, and then the shard."""
    everything = [mutant for subject in subjects for mutant in subject.mutants]
    by_operator: dict[str, list[Mutant]] = defaultdict(list)
    for mutant in sorted(everything, key=lambda mutant: mutant.id):
        by_operator[mutant.defect.operator.name].append(mutant)
    spread = [mutant for turn in zip_longest(*by_operator.values()) for mutant in turn if mutant]
    capped = set(spread[: run[options.MAX_MUTANTS]])
    # A shard is a run of neighbours, so that few shards must build the same baseline.
    ordered, (number, shards) = [mutant for mutant in everything if mutant in capped], shard
    kept = set(ordered[len(ordered) * (number - 1) // shards : len(ordered) * number // shards])
    for option, count in (
        ("max_mutants", len(everything) - len(capped)),
        ("shard", len(capped) - len(kept)),
    ):
        if count:
            run.notes.append(f"`{option}` left out {plural(count, 'mutant')}.")
    for subject in subjects:
        subject.record["left_out"] = sum(mutant not in kept for mutant in subject.mutants)
        subject.mutants = [mutant for mutant in subject.mutants if mutant in kept]


def _affordable(
    project: Project, budget: Budget, catalog: Catalog, subjects: list[Subject]
) -> list[Subject]:
    if not budget.is_limited:
        return subjects
    objects = {node: obj for obj in catalog.objects() for node in obj["nodes"]}

    def cells(node: Node, own: bool = False) -> int:
        obj = objects.get(node.id)
        size = budget.cells(obj) if obj else 0
        return size + (sum(map(cells, parents_of(project, node))) if own or not obj else 0)

    # Each variant reads the parents once, and is read about once by its tests and comparison.
    prices = {s: (len(s.mutants) + 2) * max(cells(s.node, True), 1) for s in subjects}
    return [subject for subject in subjects if budget.afford(subject.node.id, prices[subject])]


def _score(mutants: list[dict[str, Any]]) -> float | None:
    counts = Counter(mutant["status"] for mutant in mutants)
    judged = counts["killed"] + counts["survived"]
    return counts["killed"] / judged if judged else None


def _finish(run: Run, subject: Subject) -> dict[str, Any]:
    record, node = subject.record, subject.node.id
    mutants = [mutant.record for mutant in subject.mutants if mutant.record["status"]]
    record["left_out"] += len(subject.mutants) - len(mutants)
    record |= {"mutants": mutants, "score": _score(mutants), "measured_at": now()}
    if record["not_mutated"]:
        run.report(MODEL_NOT_MUTATED, node, f"It was not mutated: {record['not_mutated']}.")
    for test, why in record["excluded_tests"].items():
        run.notes.append(f"{test} cannot kill mutants of {node}: {why}.")
    for key, lead in (("not_compared", "Survivors were not compared"), ("caution", "Take care")):
        if record[key]:
            run.notes.append(f"{lead} in {node}: {record[key]}.")
    for mutant in (each for each in mutants if each["status"] == "survived"):
        report_survivor(run, node, mutant)
    return record


def _require_score(run: Run, score: float | None, models: list[dict[str, Any]]) -> None:
    least = run[options.MIN_SCORE]
    unjudged = score is None and any(model["not_mutated"] or model["mutants"] for model in models)
    if least and (unjudged or (score is not None and score < least)):
        text = f"The run scores {percent(score)}, below `min_score` of {percent(least)}."
        run.report(LOW_MUTATION_SCORE, models[0]["node"], text)
