"""Parts of dates, so that `year(day) = 2025` can be proven the same as a range of days.

A part is an unknown function, of which a proof is told the values in each year that a query names.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from fractions import Fraction
from itertools import pairwise

from sqlglot import exp

from dbt_dex.semantics.equivalence.datatypes import BOOLEAN, DATE, WHOLE, signature
from dbt_dex.semantics.equivalence.syntax import has_only
from dbt_dex.semantics.equivalence.values import (
    Value,
    all_of,
    applied,
    implies,
    negated,
    number,
    retyped,
)

_PARTS: dict[str, Callable[[date], int]] = {
    "year": lambda day: day.year,
    "quarter": lambda day: (day.month + 2) // 3,
    "month": lambda day: day.month,
    "start of year": lambda day: date(day.year, 1, 1).toordinal(),
    "start of quarter": lambda day: date(day.year, day.month - (day.month - 1) % 3, 1).toordinal(),
    "start of month": lambda day: date(day.year, day.month, 1).toordinal(),
}
_YEARS = range(1900, 2200)
_MOST_YEARS = 4


def date_part(
    node: exp.Expr, read: Callable[[exp.Expr], Value], dialect: str | None
) -> Value | None:
    """The value of an EXTRACT or a DATE_TRUNC that no time zone affects."""
    if isinstance(node, exp.Year | exp.Quarter | exp.Month) and has_only(node, "this"):
        name, operand = node.key, node.this
    elif isinstance(node, exp.Extract):
        name, operand = node.name.lower(), node.expression
    elif isinstance(node, exp.DateTrunc | exp.TimestampTrunc) and not node.args.get("zone"):
        name, operand = f"start of {node.text('unit').lower()}", node.this
    else:
        return None
    if name not in (*_PARTS, "start of day"):
        return None
    value, is_start = read(operand), name.startswith("start")
    # PostgreSQL gives a date a time zone before it truncates it.
    is_naive = not is_start or dialect in ("duckdb", "trino", "snowflake", "bigquery")
    if not (value.type.kind == "moment" or (value.type.kind == "date" and is_naive)):
        return None
    if not is_start:
        return applied("strict", signature("whole", "part of a date"), [value], name)
    kind = signature("moment", node.key, name, value.type)
    if name == "start of day":
        return retyped(applied("floor", DATE, [value]), kind)
    return retyped(applied("strict", DATE, [value], name), kind)


def calendar_facts(values: Iterable[Value]) -> Iterator[Value]:
    values = list(values)
    parts = [each for each in values if each.op == "strict" and each.detail in _PARTS]
    years = sorted({year for each in values if parts and (year := _year(each))})
    for part in parts:
        for year in years[:_MOST_YEARS]:
            yield from _values_in(year, part)


def _year(value: Value) -> int | None:
    if value.op != "constant" or not isinstance(value.detail, Fraction):
        return None
    is_day = value.type.kind in ("date", "moment")
    year = date.fromordinal(int(value.detail)).year if is_day else int(value.detail)
    return year if year in _YEARS else None


def _values_in(year: int, part: Value) -> Iterator[Value]:
    of = _PARTS[str(part.detail)]

    def is_before(day: date) -> Value:
        return applied("less", BOOLEAN, [part.args[0], number(day.toordinal(), DATE)])

    starts = [*(date(year, month, 1) for month in range(1, 13)), date(year + 1, 1, 1)]
    for start, end in pairwise(starts):
        is_within = all_of([negated(is_before(start)), is_before(end)])
        yield implies(is_within, applied("equal", BOOLEAN, [part, number(of(start), WHOLE)]))
    if part.detail not in ("quarter", "month"):
        first, last = (number(of(day), WHOLE) for day in (starts[0], starts[-1]))
        yield implies(is_before(starts[0]), applied("less", BOOLEAN, [part, first]))
        is_later = negated(applied("less", BOOLEAN, [part, last]))
        yield implies(negated(is_before(starts[-1])), is_later)
