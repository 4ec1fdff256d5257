"""SQL in plain words, with only such columns as the reader of a test sees.

`coalesce(o.status, '') in ('paid', 'sent')` is "`status` is 'paid' or 'sent'". Nothing here
writes SQL, so no transpiled form reaches a test.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

from sqlglot import exp

from dbt_dex.core.phrases import plural
from dbt_dex.mutation.reads import Reads
from dbt_dex.sql.clock import is_clock

LONGEST = 90
_SILENT = (
    *(exp.Cast, exp.Paren, exp.Ordered, exp.Lower, exp.Upper, exp.Trim, exp.Date, exp.Nullif),
    *(exp.TsOrDsToDate, exp.Round, exp.Alias, exp.IgnoreNulls),
)
_BETWEEN: dict[type[exp.Expr], tuple[str, str]] = {
    exp.EQ: ("is", "is not"),
    exp.NEQ: ("is not", "is"),
    exp.Is: ("is", "is not"),
    exp.NullSafeEQ: ("is", "is not"),
    exp.NullSafeNEQ: ("is not", "is"),
    exp.GT: ("is above", "is at most"),
    exp.GTE: ("is at least", "is below"),
    exp.LT: ("is below", "is at least"),
    exp.LTE: ("is at most", "is above"),
    exp.Like: ("matches", "does not match"),
    exp.ILike: ("matches", "does not match"),
    exp.And: ("and", "or"),
    exp.Or: ("or", "and"),
}
_IN_TIME = {
    "above": "after",
    "below": "before",
    "at least": "on or after",
    "at most": "on or before",
}
_STEPS = {exp.Add: "plus", exp.Sub: "minus", exp.Mul: "times", exp.Div: "divided by"}
_TOTALS: dict[type[exp.Expr], str] = {
    exp.Sum: "the sum of",
    exp.Avg: "the average",
    exp.Count: "the number of",
}
_TIME_WORDS = {"at", "on", "date", "day", "time", "timestamp", "ts", "from", "until", "created"}
_TIME_WORDS |= {"updated", "week", "month"}


class _Unspoken(Exception):
    """It has no short words."""


def listed(items: Sequence[str], last: str = "and") -> str:
    *others, final = dict.fromkeys(items)
    return f"{', '.join(others)} {last} {final}" if others else final


def is_time(node: exp.Expr) -> bool:
    names = (each.name.lower().split("_") for each in node.find_all(exp.Column))
    is_named = any(words[-1] in _TIME_WORDS or words[0] == "date" for words in names)
    return is_named and not node.find(exp.DateDiff, exp.TimestampDiff, exp.Case)


class Speech:
    """Words for the parts of one model."""

    def __init__(self, reads: Reads) -> None:
        self._reads = reads

    def value(self, node: exp.Expr) -> str | None:
        with suppress(_Unspoken):
            return text if len(text := self._value(node)) <= LONGEST else None
        return None

    def condition(self, node: exp.Expr, holds: bool = True) -> str | None:
        with suppress(_Unspoken):
            return text if len(text := self._condition(node, holds)) <= LONGEST else None
        return None

    def _condition(self, node: exp.Expr, holds: bool) -> str:
        holds = holds != bool(node.args.get("negate"))
        if isinstance(node, exp.Paren | exp.Not):
            return self._condition(node.this, holds != isinstance(node, exp.Not))
        if isinstance(node, exp.Column) and not self._reads.name(node):
            return self._condition(self._behind(node), holds)
        words = _BETWEEN.get(type(node), ("is", "is not"))[not holds]
        if isinstance(node, exp.Connector):
            parts = list(node.flatten())
            if any(isinstance(each, exp.Connector) for each in parts):
                raise _Unspoken  # words have no brackets
            return f" {words} ".join(self._condition(each, holds) for each in parts)
        if isinstance(node, exp.In) and node.expressions:
            values = listed([self._value(each) for each in node.expressions], "or")
            return f"{self._value(node.this)} {words} {values}"
        if isinstance(node, exp.Between):
            low, high = (self._value(node.args[end]) for end in ("low", "high"))
            return f"{self._value(node.this)} {words} between {low} and {high}"
        if type(node) in _BETWEEN:
            for size, time in _IN_TIME.items() if is_time(node) else ():
                words = words.replace(size, time)
            return f"{self._value(node.this)} {words} {self._value(node.expression)}"
        return f"{self._value(node)} is {str(holds).lower()}"

    def _value(self, node: exp.Expr) -> str:
        if isinstance(node, (*_SILENT, exp.Coalesce)):
            return self._value(node.this)
        if isinstance(node, exp.Column):
            name = self._reads.name(node)
            return f"`{name}`" if name else self._value(self._behind(node))
        if isinstance(node, exp.Literal):
            return (
                f"'{node.name}'"
                if node.is_string and node.name
                else node.name.removesuffix(".0") or "empty"
            )
        if isinstance(node, exp.Boolean | exp.Null):
            return str(node.this).lower() if isinstance(node, exp.Boolean) else "null"
        if isinstance(node, exp.Neg):
            return f"minus {self._value(node.this)}"
        if is_clock(node):
            return "today" if isinstance(node, exp.CurrentDate) else "now"
        unit = node.text("unit").lower().removesuffix("s")
        if isinstance(node, exp.DateDiff | exp.TimestampDiff | exp.DatetimeDiff):
            ends = self._value(node.expression), self._value(node.this)
            return f"the {unit or 'day'}s from {ends[0]} to {ends[1]}"
        if isinstance(node, exp.DateTrunc | exp.TimestampTrunc | exp.DatetimeTrunc) and unit:
            if (moment := self._value(node.this)) in ("now", "today"):
                return "today" if unit == "day" else f"this {unit}"
            return f"the {unit} of {moment}"
        if isinstance(node, exp.Min | exp.Max):
            return f"{end(node.this, isinstance(node, exp.Max))} {self._value(node.this)}"
        if type(node) in _TOTALS and isinstance(node.this, exp.Star):
            return "the number of rows"
        if type(node) in _TOTALS:
            return f"{_TOTALS[type(node)]} {self._value(node.this)}"
        if isinstance(node, exp.Distinct) and len(node.expressions) == 1:
            return f"distinct {self._value(node.expressions[0])}"
        return self._computed(node)

    def _behind(self, helper: exp.Column) -> exp.Expr:
        value = self._reads.definition(helper)
        if not value or (type(helper.parent) in _STEPS and value.find(*_STEPS)):
            raise _Unspoken
        return value

    def _computed(self, node: exp.Expr) -> str:
        interval = node.find(exp.Interval)
        if interval and not node.find(exp.Column, exp.Add, exp.Sub, exp.Div):
            numbers = [each.name for each in node.find_all(exp.Literal)]
            if all(map(str.isdigit, numbers)) and (unit := interval.text("unit").lower()):
                sign = "minus " if node.find(exp.Neg) else ""
                return sign + plural(math.prod(map(int, numbers)), unit.removesuffix("s"))
        if type(node) not in _STEPS or not isinstance(node, exp.Binary):
            raise _Unspoken
        sides = [node.left, node.right]
        if any(
            isinstance(s, exp.Paren) and isinstance(s.unnest(), exp.Add | exp.Sub) for s in sides
        ):
            raise _Unspoken  # words have no brackets
        left, right = map(self._value, sides)
        return f"{left} {_STEPS[type(node)]} {right}".replace("plus minus", "minus")


def end(key: exp.Expr, is_top: bool) -> str:
    words = ("earliest", "latest") if is_time(key) else ("lowest", "highest")
    return f"the {words[is_top]}"
