"""A witness as small tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from dbt_dex.core.phrases import plural, short_name, some
from dbt_dex.core.records import Block

_RESULTS = {
    "result": "The model gives",
    "alternative": "With the tied rows the other way round it gives",
    "expected": "It should give",
}


def hazard_blocks(data: Mapping[str, Any]) -> list[Block]:
    checked = sum(model["status"] == "checked" for model in data["models"])
    text = f"{plural(len(data['witnesses']), 'hazard')} proven in {checked:,} of"
    blocks: list[Block] = [{"text": f"{text} {plural(len(data['models']), 'model')} checked."}]
    for witness in data["witnesses"]:
        line = f", line {witness['line']}" if witness["line"] else ""
        blocks += [{"heading": f"{witness['rule']} in {short_name(witness['node'])}{line}"}]
        blocks += [{"text": witness["message"]}, *witness_blocks(witness)]
    return blocks + ([{"text": f"Wrote {some(data['files'])}."}] if data.get("files") else [])


def witness_blocks(witness: Mapping[str, Any]) -> list[Block]:
    blocks: list[Block] = []
    if empty := [short_name(key) for key, rows in witness["parents"].items() if not rows]:
        blocks.append({"text": f"Given no row in {', '.join(empty)}."})
    for key, rows in witness["parents"].items():
        blocks += _table(f"Given {short_name(key)}", rows, list(rows[0])) if rows else []
    for name, lead in _RESULTS.items():
        if (rows := witness[name]) is not None:
            columns = [each for each in witness["columns"] if not rows or each in rows[0]]
            blocks += _table(lead, rows, columns or list(rows[0] if rows else ()))
    return blocks


def _table(lead: str, rows: Sequence[Mapping[str, Any]], columns: list[str]) -> list[Block]:
    if not rows:
        return [{"text": f"{lead} no row."}]
    cells = [["null" if row[name] is None else str(row[name]) for name in columns] for row in rows]
    return [{"text": f"{lead}:"}, {"table": [columns, *cells]}]
