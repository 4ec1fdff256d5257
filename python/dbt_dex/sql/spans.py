"""Lengths of time: `late_by`, and the lookback in a model's SQL."""

import re
from datetime import date, datetime, timedelta
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.core.kinds import Kind

UNITS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")
_PLAIN = {"week": (7, "day"), "quarter": (3, "month")}
_SHIFTS = (exp.DateAdd, exp.DateSub, exp.TimestampAdd, exp.TimestampSub, exp.DatetimeAdd)


class CursorSpan(NamedTuple):
    amount: int
    unit: str | None
    """None for a plain number: days on a time, or else the cursor's own unit."""

    def sql(self, is_time: bool, dialect: str | None) -> str:
        if not is_time:
            return str(self.amount)
        times, unit = _PLAIN.get(self.unit or "", (1, self.unit or "day"))
        length = exp.Literal.string(self.amount * times)
        return exp.Interval(this=length, unit=exp.var(unit.upper())).sql(dialect)


def _span(given: object) -> CursorSpan | None:
    found = re.fullmatch(r"(\d{1,9})\s*([a-z]*?)s?", str(given).strip().lower())
    if not found:
        return None
    units = [unit for unit in UNITS if unit.startswith(found[2])]
    if found[2] and len(units) != 1:
        return None
    return CursorSpan(int(found[1]), units[0] if found[2] else None)


SPAN = Kind("span", "a whole number and a unit, such as `3 days` or `36 hours`", _span)


def shift(node: exp.Expr) -> CursorSpan | None:
    """How far this part of an expression moves a value, in either direction."""
    if isinstance(node, exp.Interval):
        factor = node.find_ancestor(exp.Mul, exp.Add, exp.Sub, exp.Select)
        numbers = factor.find_all(exp.Literal) if isinstance(factor, exp.Mul) else ()
        times = next((n for n in numbers if n.is_int and not n.find_ancestor(exp.Interval)), None)
        found = _span(f"{node.name.lstrip('-')} {node.text('unit')}")
        return found and CursorSpan(found.amount * (int(times.name) if times else 1), found.unit)
    if isinstance(node, (*_SHIFTS, exp.DatetimeSub, exp.TsOrDsAdd, exp.Sub)):
        number = node.expression.find(exp.Literal, exp.Interval, exp.Column)
        if isinstance(number, exp.Literal):
            return _span(f"{number.name.lstrip('-')} {node.text('unit')}")
    return None


def period_start(moment: datetime, size: str, offset: int = 0) -> datetime:
    """The start of the hour, day, month or year that is so many on from this moment's."""
    start = moment.replace(minute=0, second=0, microsecond=0)
    if size == "hour":
        return start + timedelta(hours=offset)
    if size == "day":
        return start.replace(hour=0) + timedelta(offset)
    months = start.year * 12 + (start.month - 1 + offset if size == "month" else offset * 12)
    return start.replace(year=months // 12, month=months % 12 + 1, day=1, hour=0)


def time_literal(moment: datetime, like: date, dialect: str | None) -> str:
    """A moment in UTC as SQL, of the type that the driver gave the value `like`."""
    if not isinstance(like, datetime):
        text, kind = str(moment.date()), "date"
    elif like.tzinfo:
        text, kind = str(moment), "timestamptz"
    else:
        text, kind = str(moment.replace(tzinfo=None)), "timestamp"
    return exp.cast(exp.Literal.string(text), kind).sql(dialect)
