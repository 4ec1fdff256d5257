"""A witness as a record, as tables and as a unit test."""

import re
from typing import Any

from dbt_dex.commands.hazards.picks import UNSTABLE_PICK
from dbt_dex.commands.hazards.prove import Witness
from dbt_dex.commands.hazards.suspect import ModelUnderReview, Suspect
from dbt_dex.core.store import Model
from dbt_dex.sql.parse import stored_name
from dbt_dex.witness import domains
from dbt_dex.witness.inputs import Fixture, Input, InputReader, Row
from dbt_dex.witness.unit_tests import definition, typed


def record(
    model: ModelUnderReview, suspect: Suspect, witness: Witness, reader: InputReader
) -> Model:
    names = _visible(model, witness)
    others = [each for each in witness.compared if each.differs(witness.result, model.steady)]
    other = others[0] if suspect.rule is UNSTABLE_PICK and others else None
    return {
        "node": model.bound.node.id,
        "rule": suspect.rule.name,
        "parents": {
            node.id: typed(
                source, witness.fixture[slot], [c for s, c in suspect.style.nullable if s == slot]
            )
            for slot, source in model.inputs.items()
            for node in source.nodes
        },
        "referenced": _referenced(model.inputs, witness.fixture, reader),
        "result": witness.result.records(names),
        "expected": witness.right
        and witness.right.records([n for n in names if n in witness.right.names]),
        "alternative": other and other.records(names),
        "columns": _telling(model, suspect, witness, names),
    }


def _visible(model: ModelUnderReview, witness: Witness) -> list[str]:
    cells = (cell for source in model.inputs.values() for cell in source.cells.values())
    hidden = [cell.name.lower() for cell in cells if cell.family == "hidden"]
    names = dict.fromkeys(witness.result.names)
    return [name for name in names if not any(each in name.lower() for each in hidden)]


def _telling(
    model: ModelUnderReview, suspect: Suspect, witness: Witness, names: list[str]
) -> list[str]:
    """The first column that says which row is meant, and a few in which the fault shows."""
    result = witness.result
    steady = [name for name in names if model.steady is None or name in model.steady]
    others = [
        each for each in [witness.right, *witness.compared] if each and each.names == result.names
    ]
    filled = [
        n
        for n in steady
        if any(set(each.bag([n])) - {(None,), ("",)} for each in [result, *others])
    ]
    shown = [name for name in names if stored_name(name, model.dialect) in suspect.shown]
    shown += [name for name in filled if any(result.differs(each, [name]) for each in others)]
    if not shown and (other := next((e for e in others if result.differs(e, filled)), None)):
        shown = filled  # the same values, in other rows
        for name in reversed(filled):
            fewer = [each for each in shown if each != name]
            shown = fewer if result.differs(other, fewer) else shown
    return list(dict.fromkeys([*(filled or steady)[:1], *(shown or filled)]))[:4]


def _referenced(inputs: dict[str, Input], fixture: Fixture, reader: InputReader) -> dict[str, Any]:
    """The rows that the parents' foreign keys need in relations that the model does not read."""
    found: dict[str, tuple[Input, list[Row]]] = {}
    pending = [(source, row) for slot, source in inputs.items() for row in fixture[slot]]
    read = {node.id for source in inputs.values() for node in source.nodes}
    for source, row in pending:
        for link in source.links:
            if link.parent.id in read or not row.keys() >= set(link.columns):
                continue
            parent, rows = found.setdefault(link.parent.id, (reader.one([link.parent], {}), []))
            key = dict(zip(link.parent_columns, map(row.__getitem__, link.columns), strict=True))
            if not any(key.items() <= each.items() for each in rows) and len(rows) < 20:
                words = reader.knowledge.reading.names.words
                for name in sorted(parent.required - key.keys()):
                    cell = parent.cells[name]
                    values = parent.known.values.get(name) or domains.usual(
                        words(name), cell.family, True
                    )
                    key |= {name: values[len(rows) % len(values)]} if values else {}
                rows.append(key)
                pending.append((parent, key))
    return {key: typed(parent, rows) for key, (parent, rows) in found.items() if rows}


def unit_test(
    model: ModelUnderReview, suspect: Suspect, witness: Witness, found: Model
) -> dict[str, Any] | None:
    if not witness.right:
        return None
    columns = [name for name in found["columns"] if name in witness.right.names]
    words = re.findall(r"[a-z0-9]+", f"{suspect.rule.name} {suspect.subject}".lower())
    name = "_".join([model.bound.node.name, "has_no", *words[:8]])
    about = f"Fails until this is fixed. {suspect.message}"
    expected = witness.right.records(columns or witness.right.names)
    return definition(model.runner, name, about, witness.fixture, expected)
