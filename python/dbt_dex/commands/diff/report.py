"""The findings and the report of `diff`."""

from typing import Any

from dbt_dex.core.phrases import count, plural, short_name, some
from dbt_dex.core.records import Block
from dbt_dex.core.run import Run
from dbt_dex.project.exposures import owner
from dbt_dex.project.manifest import Project
from dbt_dex.report.comparison import effect
from dbt_dex.results.records import Model
from dbt_dex.rules.diff.not_compared import NOT_COMPARED
from dbt_dex.rules.diff.rows_changed import ROWS_CHANGED

NEW = "it is new"
"""The reason of a model that has no other side."""


def cause_text(cause: Model) -> str:
    if cause["kind"] == "upstream":
        return f"it comes from {short_name(cause['node'])}"
    place = f", line {cause['line']}" if cause["line"] else ""
    return f"this {cause['kind']}{place}" + (f": {effect(cause)}" if "columns" in cause else "")


def report_findings(run: Run, project: Project, models: list[Model]) -> None:
    for model in models:
        key = model["node"]
        if model["status"] == "not_compared":
            level: Any = "info" if model["reason"] == NEW else None
            text = f"Its rows were not compared: {model['reason']}."
            finding = run.report(NOT_COMPARED, key, text, severity=level)
            finding["cause"] = f"{NOT_COMPARED.name}:{model['origin']}"
        elif model["status"] == "different":
            _report_change(run, project, model)


def _report_change(run: Run, project: Project, model: Model) -> None:
    key, causes = model["node"], model["causes"]
    own = [cause for cause in causes if cause["kind"] not in ("upstream", "edit")]
    sentences = [cause["message"] for cause in own[:3]]
    if len(causes) != 1 or not own or effect(own[0]) != effect(model):
        sentences.insert(0, effect(model))
    if above := [short_name(cause["node"]) for cause in causes if cause["kind"] == "upstream"]:
        sentences.append(f"it comes from {some(above, 3)}")
    reached = (project.nodes[each] for each in sorted(project.hops([key])))
    owners = {node.id: owner(node) for node in reached if node.kind == "exposure"}
    if names := [f"{short_name(each)} ({who or 'no owner'})" for each, who in owners.items()]:
        sentences.append(f"reaches: {some(names, 5)}")
    finding = run.report(ROWS_CHANGED, key, " ".join(f"{s[0].upper()}{s[1:]}." for s in sentences))
    model["exposures"] = [{"exposure": each, "owner": who} for each, who in owners.items()]
    more: Any = {"line": own[0]["line"] if own else None, "exposures": model["exposures"]}
    finding.update(more | {"cause": f"{ROWS_CHANGED.name}:{causes[0]['node']}"})


def blocks(data: dict[str, Any]) -> list[Block]:
    summary, models = data["summary"], data["models"]
    counts = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in summary.items() if n)
    if summary["different"]:
        title = f"The change alters {plural(summary['different'], 'model')}"
    elif any(m["status"] == "not_compared" and m["reason"] != NEW for m in models):
        title = "Not every model could be compared"
    elif summary["same"]:
        title = "The numbers are the same on today's data"
    else:
        title = "The change only adds models" if models else "No model is edited"
    found: list[Block] = [{"heading": f"{title}{counts and f' ({counts})'}."}]
    numbers = [f"rows_{word}" for word in ("before", "after", "added", "removed", "changed")]
    table = [
        [short_name(m["node"]), m["status"].replace("_", " "), ", ".join(m["key"] or [])]
        + [count(m[name], True) for name in numbers]
        for m in models
    ]
    head = ["model", "rows", "key", *(name.removeprefix("rows_") for name in numbers)]
    found += [{"table": [head, *table]}] if table else []
    for model in models:
        name = short_name(model["node"])
        if unstable := [c["name"] for c in model["columns"] if c["change"] == "unstable"]:
            found.append({"text": f"Unstable in {name}, and left out: {some(unstable)}."})
        if model.get("sql"):
            found += [{"text": f"The rows of {name} that differ:"}]
            found += [{"code": model["sql"], "language": "sql"}]
    return found
