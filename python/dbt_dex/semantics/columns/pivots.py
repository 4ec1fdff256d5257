"""The columns of a PIVOT or UNPIVOT, as a clause or as DuckDB's statement."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

from sqlglot import exp

from dbt_dex.semantics.columns.namespace import Spelling
from dbt_dex.semantics.columns.shape import Field, Shape, Usage, merged, origins_of, rows_of
from dbt_dex.sql.types import named, signature

Reader = Callable[[exp.Expr], list[Field] | None]
"""The fields that an expression over the pivot's input gives, or None if they are unknown."""


def pivoted(node: exp.Pivot, shape: Shape, spelling: Spelling, usage: Usage, read: Reader) -> Shape:
    turn = _unpivot if node.args.get("unpivot") else _pivot
    return turn(node, shape, spelling, usage, read) or Shape(
        (), shape.tables, origins_of(shape.fields) | (shape.unknown or set())
    )


def _pivot(
    node: exp.Pivot, shape: Shape, spelling: Spelling, usage: Usage, read: Reader
) -> Shape | None:
    clause, group = node.args.get("fields"), node.args.get("group")
    keys = clause or node.expressions
    totals = node.expressions if clause else node.args.get("using") or []
    headings = [each.this if isinstance(each, exp.In) else each for each in keys]
    values = [merged(each.alias, read(each.unalias()) or []) for each in totals]
    kept = _without(shape, [*headings, *totals], spelling)
    if group:
        kept = [field for each in group.expressions for field in read(each) or []]
    if any(each.find(exp.Columns) for each in [*keys, *totals, *([group] if group else [])]):
        return None
    deciding = origins_of(field for each in headings for field in read(each) or [])
    usage.row_origins |= deciding | origins_of(kept)
    rest = None if group else shape.unknown

    lists = [each.expressions if isinstance(each, exp.In) else [] for each in keys]
    labels = [[each.alias or each.name for each in listed] for listed in lists]
    plain = all(isinstance(e, exp.Literal) or e.alias for listed in lists for e in listed)
    named_totals = len(values) <= 1 or all(each.name for each in values)
    if spelling.dialect != "duckdb" or not (lists and all(lists) and plain and named_totals):
        cells = origins_of(values) | deciding
        return Shape(tuple(kept), shape.tables, cells | (rest or set()))
    added = [
        Field("_".join(filter(None, [*label, v.name])), signature(node.sql(), v.name), v.origins)
        for label in product(*labels)
        for v in values or [Field("", signature("count"), rows_of(shape.tables))]
    ]
    return Shape((*kept, *added), shape.tables, rest)


def _unpivot(
    node: exp.Pivot, shape: Shape, spelling: Spelling, usage: Usage, read: Reader
) -> Shape | None:
    clause, into = node.args.get("fields"), node.args.get("into")
    entries = clause[0].expressions if clause else node.expressions
    label = clause[0].this if clause else into.this if into else exp.to_identifier("name")
    targets = node.expressions if clause else into.expressions if into else []
    names = [spelling.name(each) for t in targets for each in t.find_all(exp.Identifier)]
    names = names or ["value"]

    rows: list[list[Field]] = []
    gone: list[Field] = []
    for entry in (each.this if isinstance(each, exp.Alias) else each for each in entries):
        parts = entry.expressions if isinstance(entry, exp.Tuple) else [entry.unnest()]
        found = [read(part) for part in parts]
        if None in found:
            return None
        fields = [field for each in found for field in each or []]
        many = isinstance(entry, exp.Columns) or entry.is_star
        rows += [[each] for each in fields] if many else [fields]
        gone += fields if many else [f for c in entry.find_all(exp.Column) for f in read(c) or []]
    if not rows or any(len(row) != len(names) for row in rows):
        return None

    values = [merged(name, [row[place] for row in rows]) for place, name in enumerate(names)]
    usage.computed_on |= origins_of(values)
    title = Field(
        spelling.name(label.find(exp.Identifier)), named("text", None), rows_of(shape.tables)
    )
    added = (*values, title) if spelling.dialect == "bigquery" else (title, *values)
    return replace(shape, fields=(*(each for each in shape.fields if each not in gone), *added))


def _without(shape: Shape, used: list[exp.Expr], spelling: Spelling) -> list[Field]:
    names = {spelling.fold(spelling.name(c.this)) for e in used for c in e.find_all(exp.Column)}
    return [each for each in shape.fields if spelling.fold(each.name) not in names]
