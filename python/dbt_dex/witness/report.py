"""A witness as the rows that a report shows."""

from collections.abc import Collection, Container

from typing_extensions import TypedDict

from dbt_dex.sql.parse import stored_name
from dbt_dex.witness import domains
from dbt_dex.witness.claims import Claim, Prover, Witness
from dbt_dex.witness.inputs import Fixture, Input, InputReader, Row
from dbt_dex.witness.runner import Record
from dbt_dex.witness.unit_tests import typed


class WitnessRows(TypedDict):
    """The invented rows of each parent, by unique id, and what comes of them."""

    parents: dict[str, list[Record]]
    referenced: dict[str, list[Record]]
    result: list[Record]
    expected: list[Record] | None
    alternative: list[Record] | None
    """What the model gives when rows that tie come in another order."""
    columns: list[str]
    unchecked_tests: list[str]


def witness_rows(
    prover: Prover, claim: Claim, witness: Witness, shown: Collection[str], is_tie: bool
) -> WitnessRows:
    """`shown` are the columns of the result in which the fault is known to show."""
    inputs, correct = prover.runner.inputs, witness.correct
    names = visible_names(inputs, witness.result.names)
    others = [each for each in witness.compared if each.differs(witness.result, prover.stable)]
    nullable = claim.style.nullable
    return {
        "parents": {
            node.id: typed(source, witness.fixture[slot], [c for s, c in nullable if s == slot])
            for slot, source in inputs.items()
            for node in source.nodes
        },
        "referenced": referenced_rows(inputs, witness.fixture, prover.reader),
        "result": witness.result.records(names),
        "expected": correct.records([n for n in names if n in correct.names]) if correct else None,
        "alternative": others[0].records(names) if is_tie and others else None,
        "columns": _telling(prover, witness, names, shown),
        "unchecked_tests": prover.parent_tests[1],
    }


def visible_names(inputs: dict[str, Input], names: list[str]) -> list[str]:
    """Without those that may hold a value of the warehouse."""
    cells = (cell for source in inputs.values() for cell in source.cells.values())
    hidden = [cell.name.lower() for cell in cells if cell.family == "hidden"]
    return [name for name in dict.fromkeys(names) if not any(h in name.lower() for h in hidden)]


def _telling(
    prover: Prover, witness: Witness, names: list[str], known: Container[str]
) -> list[str]:
    """The first column that says which row is meant, and a few in which the fault shows."""
    result, dialect = witness.result, prover.runner.bound.dialect
    stable = [name for name in names if prover.stable is None or name in prover.stable]
    others = [e for e in [witness.correct, *witness.compared] if e and e.names == result.names]
    filled = [
        n for n in stable if any(set(e.bag([n])) - {(None,), ("",)} for e in [result, *others])
    ]
    shown = [name for name in names if stored_name(name, dialect) in known]
    shown += [name for name in filled if any(result.differs(each, [name]) for each in others)]
    if not shown and (other := next((e for e in others if result.differs(e, filled)), None)):
        shown = result.fewest_differing(other, filled)  # the same values, in other rows
    return list(dict.fromkeys([*(filled or stable)[:1], *(shown or filled)]))[:4]


def referenced_rows(
    inputs: dict[str, Input], fixture: Fixture, reader: InputReader
) -> dict[str, list[Record]]:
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
