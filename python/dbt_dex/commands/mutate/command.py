"""`mutate`: choose the mutants, run the experiment, and score each model's tests."""

import json
import re
from collections import Counter, defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

from dbt_dex import store
from dbt_dex.commands.mutate.experiment import Experiment
from dbt_dex.commands.mutate.subject import Mutant, Subject, parents_of, read_subject, source_text
from dbt_dex.commands.mutate.suggest.command import suggest
from dbt_dex.core.errors import DexError
from dbt_dex.core.phrases import plural
from dbt_dex.core.records import Result
from dbt_dex.core.run import Run, Site, now, progress, selected
from dbt_dex.report.mutation import mutation_blocks, stryker_report


def run_mutate(site: Site, run: Run) -> Result:
    production = re.search(r"(?i)(?<![a-z])(prod|production|prd|live)(?![a-z])", site.target or "")
    if production and not run.options["allow_production"]:
        raise DexError(
            f"The target `{site.target}` looks like production, and mutation testing builds"
            " many tables. Choose another target, or pass `allow_production`."
        )
    shard = _shard(run.options["shard"])
    store.load_models(site, "mutate")  # a damaged file should stop the run now, not at its end
    progress("finding the places for defects")
    subjects = [read_subject(site, node) for node in selected(site, run, "model")]
    ids = [mutant.id for subject in subjects for mutant in subject.mutants]
    _narrow(site, run, subjects, shard)
    suggested = None
    if ready := [subject for subject in _affordable(site, run, subjects) if subject.mutants]:
        with site.open_lab(run.notes) as lab:
            Experiment(site, run, lab).conduct(ready)
            if run.options["suggest_tests"]:
                with run.within_cap("the suggested tests"):
                    suggested = suggest(site, run, lab, ready)

    models = [_finish(run, subject) for subject in subjects]
    models.sort(key=lambda model: (model["score"] is None, model["score"], model["node"]))
    measured = [model for model in models if model["mutants"] or not model["left_out"]]
    store.update(site, "mutate", measured, lambda old, new: _completed(new, old, ids))
    mutants = [mutant for model in models for mutant in model["mutants"]]
    counts = Counter(mutant["status"] for mutant in mutants)
    data = {
        "score": _score(mutants),
        "counts": {name: counts[name] for name in ("killed", "survived", "rejected", "timeout")},
        "models": models,
        "suggested": suggested,
    }
    _require_score(site, run, _score(mutants), models)
    if run.options["report"]:
        texts = {subject.node.id: source_text(site, subject.node) for subject in subjects}
        report = stryker_report(models, texts)
        site.refuse_secrets(report)
        store.write_atomically(Path(run.options["report"]), json.dumps(report, indent=1) + "\n")
    return Result(data, mutation_blocks(site.dex, data))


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


def _narrow(site: Site, run: Run, subjects: list[Subject], shard: tuple[int, int]) -> None:
    """Apply the cap, which takes from each operator in turn, and then the shard."""
    everything = [mutant for subject in subjects for mutant in subject.mutants]
    by_operator: dict[str, list[Mutant]] = defaultdict(list)
    for mutant in sorted(everything, key=lambda mutant: mutant.id):
        by_operator[mutant.defect.operator.name].append(mutant)
    spread = [mutant for turn in zip_longest(*by_operator.values()) for mutant in turn if mutant]
    capped = set(spread[: run.options["max_mutants"]])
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


def _affordable(site: Site, run: Run, subjects: list[Subject]) -> list[Subject]:
    if not site.dex._is_limited(run):
        return subjects
    objects = {node: obj for obj in site.dex._catalog(run) for node in obj["nodes"]}

    def cells(node: str, own: bool = False) -> int:
        obj, parents = objects.get(node), [p.id for p in parents_of(site, site.project.nodes[node])]
        size = site.dex._cells(run, obj, obj["column_count"]) if obj else 0
        return int(size + (sum(map(cells, parents)) if own or not obj else 0))

    # Each variant reads the parents once, and is read about once by its tests and comparison.
    return [
        subject
        for subject in subjects
        if subject.mutants
        and site.dex._afford(
            run, subject.node.id, (len(subject.mutants) + 2) * max(cells(subject.node.id, True), 1)
        )
    ]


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
        text = f"It was not mutated: {record['not_mutated']}."
        run.report("model_not_mutated", "info", node, text, "Review its tests yourself.")
    for test, why in record["excluded_tests"].items():
        run.notes.append(f"{test} cannot kill mutants of {node}: {why}.")
    for key, lead in (("not_compared", "Survivors were not compared"), ("caution", "Take care")):
        if record[key]:
            run.notes.append(f"{lead} in {node}: {record[key]}.")
    for mutant in (each for each in mutants if each["status"] == "survived"):
        report_survivor(run, node, mutant)
    return record


def report_survivor(run: Run, node: str, mutant: dict[str, Any]) -> None:
    line = f" (line {mutant['line']})" if mutant["line"] else ""
    text, fix = f"No test fails when {mutant['description']}{line}.", f"Add {mutant['caught_by']}."
    if mutant["equivalence"] == "same_on_this_data":
        fix = "Today's rows cannot show it, so add a unit test with a fixture that does."
    elif found := mutant["comparison"]:
        changed = max(found["only_in_model"], found["only_in_mutant"])
        text += f" It changes {changed:,} of today's rows."
    if test := mutant.get("suggested_test"):
        fix = f"Check and keep the suggested test {test}."
    elif reason := mutant.get("not_killed_because"):
        text += f" No test is suggested: {reason}."
    if mutant["warned_by"]:
        text += f" Only a warning comes, from {mutant['warned_by'][0].split('.')[2]}."
    if mutant["killed_downstream_by"]:
        text += " A test downstream does fail."
    visible = mutant["equivalence"] != "same_on_this_data"
    run.report("surviving_mutant", "warn" if visible else "info", node, text, fix)
    run.findings[-1]["line"] = mutant["line"]


def _require_score(site: Site, run: Run, score: float | None, models: list[dict[str, Any]]) -> None:
    least, percent = run.options["min_score"], site.dex._percent
    unjudged = score is None and any(model["not_mutated"] or model["mutants"] for model in models)
    if least and (unjudged or (score is not None and score < least)):
        text = f"The run scores {percent(score)}, below `min_score` of {percent(least)}."
        fix = "Add tests for the survivors, starting with this model, the weakest."
        run.report("low_mutation_score", "error", models[0]["node"], text, fix)
