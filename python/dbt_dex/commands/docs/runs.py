"""The stored results of `rows`, `hazards`, `replay` and `diff`, as sections of a page."""

from collections import Counter

from dbt_dex.commands.docs import sentences
from dbt_dex.commands.docs.stored import Ledger
from dbt_dex.core.phrases import count, plural, short_name
from dbt_dex.core.records import Block
from dbt_dex.core.store import Model
from dbt_dex.project.manifest import Node
from dbt_dex.report.comparison import effect, replay_table
from dbt_dex.report.pages import Section
from dbt_dex.report.witness import witness_blocks

_HAZARDS, _REPLAY, _DIFF = "Hazards", "Incremental replay", "Last diff"


def of_model(ledger: Ledger, node: Node) -> list[Section]:
    records = {part: models.get(node.id) for part, models in ledger.parts.items()}
    sections = {
        "rows": sentences.row_flow(records["rows"]),
        "hazards": _hazards(records["hazards"]),
    }
    if node.materialized == "incremental":
        sections["replay"] = _replay(records["replay"])
    if ledger.diff and (compared := records["diff"]):
        sections["diff"] = _diff(compared, ledger.diff)
    return [
        section._replace(
            is_outdated=ledger.is_outdated(node.id, (records[part] or {}).get("stamp"))
        )
        for part, section in sections.items()
    ]


def of_project(ledger: Ledger) -> list[Section]:
    models = [node for node in ledger.project.of_kind("model") if node.package != "dex"]
    incremental = sum(node.materialized == "incremental" for node in models)
    suspected, replayed, compared = (
        [m for key, m in ledger.parts[part].items() if not ledger.is_outdated(key, m.get("stamp"))]
        for part in ("hazards", "replay", "diff")
    )
    proven = plural(sum(len(model["witnesses"]) for model in suspected), "hazard")
    checked = sum(model["status"] == "checked" for model in suspected)
    text = f"{proven} proven, in {checked:,} of {plural(len(models), 'model')} checked."
    sections = [Section(_HAZARDS, [text])]
    if incremental:
        status = Counter(model["status"] for model in replayed)
        done, of = status["same"] + status["different"], plural(incremental, "incremental model")
        text = f"Replayed {done:,} of {of}. {status['different']:,} can differ from a full refresh."
        text += " Run `dbt-dex replay`." * (len(replayed) < incremental)
        sections.append(Section(_REPLAY, [text], None, replay_table(replayed)))
    if diff := ledger.diff:
        counts = ", ".join(
            f"{n:,} {name.replace('_', ' ')}" for name, n in diff["summary"].items() if n
        )
        rows = [[short_name(m["node"]), _outcome(m)] for m in compared if m["status"] != "same"]
        table: list[Block] = [{"table": [["model", "rows"], *rows]}] if rows else []
        text = f"Against {diff['against']}: {counts or 'no model was edited'}."
        is_outdated = len(compared) < len(diff["models"])
        sections.append(Section(_DIFF, [text], diff["compared_at"], table, is_outdated))
    return sections


def _hazards(record: Model | None) -> Section:
    if not record:
        return Section(_HAZARDS, ["Not checked. Run `dbt-dex hazards`."])
    blocks: list[Block] = []
    for witness in record["witnesses"]:
        line = f", line {witness['line']}" if witness["line"] else ""
        blocks += [{"heading": f"{witness['rule']}{line}"}, *witness_blocks(witness)]
    text = f"{plural(len(record['witnesses']), 'hazard')} proven, on invented rows."
    if record["reason"] or not blocks:
        text = f"Not checked: {record['reason']}." if record["reason"] else "None was proven."
    return Section(_HAZARDS, [text], record["measured_at"], blocks)


def _replay(record: Model | None) -> Section:
    if not record:
        return Section(_REPLAY, ["Not replayed. Run `dbt-dex replay`."])
    lines = [f"`{each['name']}`: {_outcome(each)}." for each in record["scenarios"]]
    if record["status"] == "not_compared":
        lines.append(f"Not replayed: {record['reason']}.")
    return Section(_REPLAY, lines, record["measured_at"])


def _diff(record: Model, diff: Model) -> Section:
    lines = [f"Against {diff['against']}: {_outcome(record)}."]
    if record["status"] == "different":
        before, after = (count(record[key], True) for key in ("rows_before", "rows_after"))
        lines.append(f"Rows: {before} before, {after} after.")
        lines += [f"Cause: {cause['message']}." for cause in record["causes"]]
    return Section(_DIFF, lines, diff["compared_at"])


def _outcome(comparison: Model) -> str:
    if comparison["status"] == "not_compared":
        return f"not compared, since {comparison['reason']}"
    return "the same rows" if comparison["status"] == "same" else effect(comparison) or "other rows"
