"""Read and write lengths of time and moments in SQL."""

from datetime import date, datetime

from sqlglot import exp

from dbt_dex.core.spans import CursorSpan, read_span

_PLAIN = {"week": (7, "day"), "quarter": (3, "month")}
_SHIFTS = (exp.DateAdd, exp.DateSub, exp.TimestampAdd, exp.TimestampSub, exp.DatetimeAdd)


def span_sql(span: CursorSpan, is_time: bool, dialect: str | None) -> str:
    if not is_time:
        return str(span.amount)
    times, unit = _PLAIN.get(span.unit or "", (1, span.unit or "day"))
    length = exp.Literal.string(span.amount * times)
    return exp.Interval(this=length, unit=exp.var(unit.upper())).sql(dialect)


def shift(node: exp.Expr) -> CursorSpan | None:
    """How far this part of an expression moves a value, in either direction."""
    if isinstance(node, exp.Interval):
        factor = node.find_ancestor(exp.Mul, exp.Add, exp.Sub, exp.Select)
        numbers = factor.find_all(exp.Literal) if isinstance(factor, exp.Mul) else ()
        times = next((n for n in numbers if n.is_int and not n.find_ancestor(exp.Interval)), None)
        found = read_span(f"{node.name.lstrip('-')} {node.text('unit')}")
        return found and CursorSpan(found.amount * (int(times.name) if times else 1), found.unit)
    if isinstance(node, (*_SHIFTS, exp.DatetimeSub, exp.TsOrDsAdd, exp.Sub)):
        number = node.expression.find(exp.Literal, exp.Interval, exp.Column)
        if isinstance(number, exp.Literal):
            return read_span(f"{number.name.lstrip('-')} {node.text('unit')}")
    return None


def time_literal(moment: datetime, like: date, dialect: str | None) -> str:
    """A moment in UTC as SQL, of the type that the driver gave the value `like`."""
    if not isinstance(like, datetime):
        text, kind = str(moment.date()), "date"
    elif like.tzinfo:
        text, kind = str(moment), "timestamptz"
    else:
        text, kind = str(moment.replace(tzinfo=None)), "timestamp"
    return exp.cast(exp.Literal.string(text), kind).sql(dialect)
