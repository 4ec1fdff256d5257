"""Mutation results as a report, and in the JSON that Stryker's viewers read."""

import json
from collections import Counter
from typing import Any

from dbt_dex.core.phrases import percent, plural, short_name, some
from dbt_dex.core.records import Block

_STRYKER = {
    "killed": "Killed",
    "survived": "Survived",
    "rejected": "CompileError",
    "timeout": "Timeout",
}


def mutation_blocks(data: dict[str, Any]) -> list[Block]:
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
    plain = [m for m in data["models"] if not (m["mutants"] or m["left_out"] or m["not_mutated"])]
    if plain:
        names = some([short_name(model["node"]) for model in plain])
        text += f" No logic to mutate in: {names}."
    table: list[Block] = [{"table": rows}] if len(rows) > 1 else []
    return [{"text": text}, *table, *(_suggestion_blocks(data) if data["suggested"] else [])]


def _suggestion_blocks(data: dict[str, Any]) -> list[Block]:
    found, counts = data["suggested"], data["counts"]
    judged = counts["killed"] + counts["survived"]
    after = (counts["killed"] + found["killed"]) / judged if judged else None
    text = (
        f"Wrote {plural(found['tests'], 'unit test')} in"
        f" {plural(len(found['files']), 'file')}, which kill {found['killed']:,} of"
        f" {plural(counts['survived'], 'survivor')}. With them the score goes from"
        f" {percent(data['score'])} to {percent(after)}."
    )
    lines = [
        f"To the data_tests of {short_name(model['node'])}, add {test['test']} with"
        f" {json.dumps(test['arguments'])}: it kills {len(test['kills'])} on today's rows."
        for model in data["models"]
        for test in model.get("suggested_data_tests", [])
    ]
    bullets: list[Block] = [{"bullets": lines}] if lines else []
    return [{"heading": "Suggested tests"}, {"text": text}, *bullets]


def stryker_report(models: list[dict[str, Any]], sources: dict[str, str]) -> dict[str, Any]:
    files = {}
    for model in models:
        source = sources[model["node"]]
        lines = source.splitlines() or [""]
        path = model["path"] if model["path"] not in files else f"{model['node']}/{model['path']}"
        mutants = [_stryker_mutant(mutant, lines) for mutant in model["mutants"]]
        files[path] = {"language": "sql", "source": source, "mutants": mutants}
    return {"schemaVersion": "2", "thresholds": {"high": 80, "low": 60}, "files": files}


def _stryker_mutant(mutant: dict[str, Any], lines: list[str]) -> dict[str, Any]:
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
