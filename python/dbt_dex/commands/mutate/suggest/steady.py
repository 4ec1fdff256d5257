"""What a test may expect: the columns that depend on no clock, chance or order of rows."""

from datetime import date, time
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

from sqlglot import exp

from dbt_dex.analysis.fixtures.bench import Bench, Output
from dbt_dex.analysis.fixtures.inputs import Fixture
from dbt_dex.sql.patching import is_clock

_SCALARS = (str, int, float, Decimal, date, time, UUID, type(None))
_ORDERLESS = (exp.Sum, exp.Min, exp.Max, exp.Count, exp.Avg, exp.LogicalOr, exp.LogicalAnd)


class Expected(NamedTuple):
    rows: Output
    columns: list[str]


class Steady:
    def __init__(self, bench: Bench) -> None:
        self._bench, over = bench, bench.over
        self._model = over.runnable(over.text)
        self._shaken = shaken(over.query, over.dialect)
        self._may_vary = any(map(_may_vary, over.query.walk()))

    def of(self, fixtures: list[Fixture], strict: bool = False) -> list[Expected | None]:
        """Unless `strict`, the rows are not reversed where the SQL gives no cause."""
        size, run = len(fixtures), self._bench.run
        backwards = [{name: rows[::-1] for name, rows in each.items()} for each in fixtures]
        both = run(self._model, fixtures + backwards * (strict or self._may_vary))
        runs = [both[:size], *([both[size:]] if both[size:] else [])]
        runs += [run(self._shaken, fixtures)] if self._shaken and any(runs[0]) else []
        return [_steady(*outputs) for outputs in zip(*runs, strict=True)]


def _may_vary(node: exp.Expr) -> bool:
    if isinstance(node, exp.AggFunc):
        return not isinstance(node, _ORDERLESS)
    is_picking = isinstance(node, exp.Distinct) and node.args.get("on")
    return bool(is_picking) or isinstance(
        node, exp.Window | exp.Limit | exp.Rand | exp.Uuid | exp.Anonymous
    )


def _steady(rows: Output | None, *others: Output | None) -> Expected | None:
    runs = [each for each in others if each]
    if not rows or not rows.rows or len(runs) < len(others):
        return None
    varying = [each for each in runs if rows.differs(each)]
    columns = [
        name
        for name, values in zip(rows.names, zip(*rows.rows, strict=True), strict=True)
        if all(isinstance(v, _SCALARS) and not (isinstance(v, str) and "{" in v) for v in values)
        and not any(rows.differs(each, [name]) for each in varying)
    ]
    is_steady = columns and not any(rows.differs(each, columns) for each in varying)
    return Expected(rows, columns) if is_steady else None


def shaken(query: exp.Query, dialect: str | None) -> str | None:
    """The SQL with its clock years ahead, and one row number for rows that tie."""
    changed = query.copy()
    for node in list(changed.walk()):
        if isinstance(node, exp.RowNumber) and node.parent and node.parent.find(exp.Column):
            node.replace(exp.Rank())
        elif is_clock(node):
            is_day = isinstance(node, exp.CurrentDate)
            moment = exp.Literal.string("2061-07-19" + " 13:17:23" * (not is_day))
            node.replace(exp.cast(moment, "date" if is_day else "timestamp"))
    return None if changed == query else changed.sql(dialect, copy=False)
