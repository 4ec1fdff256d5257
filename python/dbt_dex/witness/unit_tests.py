"""A fixture and its expected rows as the YAML of a dbt unit test."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from textwrap import fill
from typing import Any

from sqlglot import exp

from dbt_dex.core.memo import remembered
from dbt_dex.project.manifest import Node
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import Root
from dbt_dex.sql.parse import bare_name
from dbt_dex.witness.domains import NUMBERS
from dbt_dex.witness.inputs import Fixture, Input, Row
from dbt_dex.witness.runner import FixtureRunner, Record, Value

UnitTest = dict[str, Any]
"""As dbt reads it from YAML."""


def wrapped(items: Iterable[str], indent: str = "") -> str:
    """A list of SQL, in lines that end only after a comma."""
    text = ", ".join(item.replace(" ", "\0") for item in items)
    lines = fill(text, 88, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return lines.replace("\0", " ")


def typed(source: Input, rows: list[Row], more: Collection[str] = ()) -> list[Record]:
    """Rows under the warehouse's names, each with all the columns that any has, and `more`."""

    def value(text: str | None, family: str) -> Value:
        if text is None or family not in ("boolean", *NUMBERS):
            return text
        return text == "true" if family == "boolean" else float(text) if "." in text else int(text)

    cells = {
        key: cell
        for key, cell in source.cells.items()
        if key in more or any(key in row for row in rows)
    }
    cells = cells or dict([next(iter(source.cells.items()))])  # dbt cannot take a row with none
    return [{c.name: value(row.get(key), c.family) for key, c in cells.items()} for row in rows]


def call_of(node: Node, model: Node | None) -> str:
    return "this" if node is model else ref_of(node, model)


def ref_of(node: Node, model: Node | None) -> str:
    """As it is written in the package of `model`."""
    if node.kind == "source":
        return f"source({node.raw['source_name']!r}, {node.name!r})"
    package = "" if model and node.package == model.package else f"{node.package!r}, "
    version = "" if node.version is None else f", v={node.raw['version']!r}"
    return f"ref({package}{node.name!r}{version})"


@partial(remembered, most=16)
def _named_columns(bound: BoundModel) -> set[Root]:
    """The inputs' columns that the author names, as opposed to those that a `*` passes on."""
    columns = bound.query.find_all(exp.Column)
    named = (c for c in columns if "start" in c.this.meta or c.find_ancestor(exp.Join))
    return {root for column in named for root in bound.origins.roots(column)}


def _lean_sql(runner: FixtureRunner, slot: str, rows: list[Row]) -> str:
    """The rows with the columns that have values, then once those that only have to exist."""
    cells, words = runner.inputs[slot].cells, set(re.findall(r"\w+", runner.bound.text.lower()))
    filled = [key for key in cells if any(key in row for row in rows)] or [next(iter(cells))]
    named = {name for each, name in _named_columns(runner.bound) if each == slot}
    empty = [key for key in cells if key not in filled and key.lower() in words and key in named]

    def listed(row: Row, keys: list[str], has_names: bool = True) -> str:
        def value(key: str) -> str:
            cell, text = cells[key], runner.engine.literal(row[key]) if key in row else "null"
            text = row[key] if key in row and cell.family in ("boolean", *NUMBERS) else text
            sql, kind = f"cast({text} as {cell.type.lower()})", cell.type.lower()
            if key in row and cell.family in ("string", "boolean", "integer"):
                sql = text
            elif key in row and kind in ("date", "timestamp"):
                sql = f"{kind} {text}"
            return (
                f"{sql} as {bare_name(cell.name, runner.bound.dialect, runner.bound.text)}"
                if has_names
                else sql
            )

        return wrapped(map(value, keys), "  ")

    if not rows:
        return f"select {listed({}, filled + empty)}\nlimit 0"
    given = "\nunion all ".join(f"select {listed(r, filled, not n)}" for n, r in enumerate(rows))
    if not empty:
        return given
    inner = given.replace("\n", "\n  ")
    return f"with given as (\n  {inner}\n)\nselect *, {listed({}, empty)}\nfrom given"


def definition(
    runner: FixtureRunner,
    name: str,
    about: str,
    fixture: Fixture,
    expected: list[Record],
    lean: bool = False,
    macros: Mapping[str, str] | None = None,
) -> UnitTest:
    """With `lean`, an input that is given as SQL lacks the columns that the model never names."""
    node = runner.bound.node
    test: UnitTest = {"name": name, "description": re.sub(r"\{(?=[{%#])", "{ ", about)}
    test["model"] = node.name
    if node.version is not None:
        test["versions"] = {"include": [node.version]}
    overrides: dict[str, object] = dict(macros or {})
    if node.materialized == "incremental":
        overrides["is_incremental"] = any(node in each.nodes for each in runner.inputs.values())
    if clock := runner.bound.clock:
        overrides["dbt.current_timestamp"] = clock
    if overrides:
        test["overrides"] = {"macros": overrides}
    test["given"] = []
    for slot, source in runner.inputs.items():
        given: dict[str, object] = {"rows": typed(source, fixture[slot])}
        # dbt needs SQL where it has no relation to take the types from.
        if source.nodes[0].materialized == "ephemeral" or node in source.nodes:
            write = partial(_lean_sql, runner) if lean else runner.rows_sql
            given = {"format": "sql", "rows": write(slot, fixture[slot]) + "\n"}
        test["given"] += [{"input": call_of(each, node), **given} for each in source.nodes]
    return test | {"expect": {"rows": expected}}
