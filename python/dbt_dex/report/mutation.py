"""Mutation results as a report, and in the JSON that Stryker's viewers read."""

import re
from collections import Counter
from pathlib import Path

from dbt_dex.core.phrases import percent, plural, short_name, some
from dbt_dex.core.records import Block
from dbt_dex.mutation.records import (
    ModelRecord,
    MutantRecord,
    MutationData,
    Suggestions,
    changed_rows,
)

_STRYKER: dict[str | None, str] = {
    "killed": "Killed",
    "survived": "Survived",
    "rejected": "CompileError",
    "timeout": "Timeout",
}


def mutation_blocks(data: MutationData) -> list[Block]:
    counts = data["counts"]
    text = (
        f"Tests killed {counts['killed']:,} of"
        f" {plural(counts['killed'] + counts['survived'], 'mutant')}:"
        f" {percent(data['score'])}. Outside the score: {counts['rejected']:,} rejected by"
        f" the warehouse, {counts['timeout']:,} timed out."
    )
    rows: list[list[object]] = [["model", "score", "tests", "killed", "survived", "visible today"]]
    for model in (model for model in data["models"] if model["mutants"]):
        status = Counter(mutant["status"] for mutant in model["mutants"])
        visible = sum(mutant["equivalence"] == "distinguishable" for mutant in model["mutants"])
        name, score = short_name(model["node"]), percent(model["score"])
        shown = "?" if model["not_compared"] else visible
        rows.append([name, score, model["tests"], status["killed"], status["survived"], shown])
    if data["equivalent"]:
        text += f" Set aside as proven equivalent: {data['equivalent']:,}."
    if data["reused"]:
        text += f" {plural(data['reused'], 'verdict')} came from an earlier run."
    kinds = ("mutants", "equivalent", "left_out", "not_mutated")
    plain = [model for model in data["models"] if not any(map(model.get, kinds))]
    if plain:
        names = some([short_name(model["node"]) for model in plain])
        text += f" No logic to mutate in: {names}."
    table: list[Block] = [{"table": rows}] if len(rows) > 1 else []
    suggested = _suggestion_blocks(data, data["suggested"]) if data["suggested"] else []
    return [{"text": text}, *table, *_diff_blocks(data["models"]), *suggested]


def _diff_blocks(models: list[ModelRecord]) -> list[Block]:
    """The survivors that change the most of today's rows, one from each model."""

    def changed(mutant: MutantRecord) -> int:
        return changed_rows(mutant["comparison"]) if mutant["diff"] else 0

    worst = [(model, max(model["mutants"], key=changed)) for model in models if model["mutants"]]
    worst = sorted((pair for pair in worst if changed(pair[1])), key=lambda p: -changed(p[1]))
    diffs = [f"@@ {model['path']}:{each['line']}\n{each['diff']}" for model, each in worst[:5]]
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", "\n".join(diffs))
    heading: Block = {"heading": "Edits that change rows, and that no test would stop"}
    return [heading, {"code": text, "language": "diff"}] if diffs else []


def _suggestion_blocks(data: MutationData, found: Suggestions) -> list[Block]:
    counts = data["counts"]
    judged = counts["killed"] + counts["survived"]
    after = (counts["killed"] + found["killed"]) / judged if judged else None
    text = (
        f"Wrote {plural(found['tests'], 'unit test')} in"
        f" {plural(len(found['files']), 'file')} and"
        f" {plural(len(found['data_test_files']), 'data test')}, which kill {found['killed']:,} of"
        f" {plural(counts['survived'], 'survivor')}. With them the score goes from"
        f" {percent(data['score'])} to {percent(after)}. They record what the models do today, so"
        " check that it is what they should do."
    )
    if found["held_back"]:
        text += f" `all_tests` also writes the lesser tests, for up to {found['held_back']:,} more."
    lines = [
        f"{Path(test['file']).stem} kills {len(test['kills'])} on today's rows."
        for model in data["models"]
        for test in model.get("suggested_data_tests", [])
    ]
    bullets: list[Block] = [{"bullets": lines}] if lines else []
    return [{"heading": "Suggested tests"}, {"text": text}, *bullets]


def stryker_report(models: list[ModelRecord], sources: dict[str, str]) -> dict[str, object]:
    files = {}
    for model in models:
        source = sources[model["node"]]
        lines = source.splitlines() or [""]
        path = model["path"] if model["path"] not in files else f"{model['node']}/{model['path']}"
        mutants = [_stryker_mutant(mutant, lines) for mutant in model["mutants"]]
        files[path] = {"language": "sql", "source": source, "mutants": mutants}
    return {"schemaVersion": "2", "thresholds": {"high": 80, "low": 60}, "files": files}


def _stryker_mutant(mutant: MutantRecord, lines: list[str]) -> dict[str, object]:
    line = mutant["line"] or 1
    return {
        "id": mutant["id"],
        "mutatorName": mutant["operator"],
        "description": mutant["description"],
        "status": _STRYKER[mutant["status"]],
        "killedBy": mutant["killed_by"],
        "location": {
            "start": {"line": line, "column": 1},
            "end": {"line": line, "column": len(lines[line - 1]) + 1},
        },
    }
