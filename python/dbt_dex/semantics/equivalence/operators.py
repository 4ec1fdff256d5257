"""Comparisons, arithmetic and casts, as far as a warehouse is certain to do them exactly.

`a + 1 > b` is arithmetic if both are integers. If `a` is a float, the addition rounds, so it is a
function of which a proof knows only that the order of its arguments does not matter.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from fractions import Fraction

from dbt_dex.semantics.equivalence import datatypes as types
from dbt_dex.semantics.equivalence.datatypes import (
    BOOLEAN,
    DOUBLE,
    EXACT_KINDS,
    NEVER_ROUND,
    NUMBER_KINDS,
    TypeRules,
    ValueType,
    declared,
    signature,
)
from dbt_dex.semantics.equivalence.values import (
    Value,
    applied,
    call,
    choose,
    negated,
    null,
    number,
    retyped,
    same,
)
from dbt_dex.sql.types import is_lossless

_NAN_IS_GREATEST = ("duckdb", "postgres", "redshift", "snowflake", "spark", "databricks")
_FAILED_CAST_IS_NULL = ("spark", "databricks")
_ADD_EXACTLY = (*NEVER_ROUND, "snowflake", "bigquery", "trino")
_PLAIN_KINDS = {*NUMBER_KINDS, "text", "boolean", "date", "moment", "ordered"}
_NEGATIVE_ZERO = Fraction(1, 3)
"""No float and no literal is a third, so that can stand for the zero that prints differently."""
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?", re.ASCII)


def _literals(values: Sequence[Value]) -> list[object]:
    return [each.detail for each in values if each.type == types.WHOLE_LITERAL]


class Operators:
    """Builds the values of one warehouse's operators. Dates and times count days."""

    def __init__(self, dialect: str | None) -> None:
        self.dialect, self.types = dialect, TypeRules(dialect)

    def numeral(self, text: str) -> Value:
        if re.fullmatch(r"\d{1,9}", text):
            return number(int(text), types.WHOLE_LITERAL)
        found = re.fullmatch(r"(\d*)(?:\.(\d*))?", text)
        if not found or len(text) > 15 or (self.dialect in ("bigquery", "athena") and "." in text):
            return call("strict", text, signature("other", "numeral", text), [])
        if found[2] is None:
            return number(int(text), signature("whole", "numeral", text))
        kind = ValueType(f"?literal({len(text) - 1},{len(found[2])})", "exact", len(found[2]))
        return number(Fraction(text), kind)

    def as_column(self, value: Value) -> Value:
        return retyped(value, self.types.of_column(value.type))

    def unified(self, values: Sequence[Value]) -> list[Value]:
        """The branches of a CASE, a COALESCE or a union, each in the type of the whole."""
        to = self.types.common([each.type for each in values], _literals(values))
        is_wide = to.kind in ("whole", "text") or (
            to == types.ANY_SCALE or (self.dialect == "duckdb" and to.scale is not None)
        )
        return [retyped(each, to) if is_wide else self.cast(each, to) for each in values]

    def cast(self, value: Value, to: ValueType) -> Value:
        given = self.types.of_column(value.type)
        if value.op == "null" or given == to:
            return retyped(value, to)
        if found := self._constant_as(value, to):
            return found
        if is_lossless(declared(given), declared(to)) and {given.kind, to.kind} <= _PLAIN_KINDS:
            return retyped(value, to)
        if given.kind in EXACT_KINDS and to == types.ANY_SCALE:
            return retyped(value, to)
        if (given.kind, to.kind) == ("moment", "date"):
            return applied("floor", to, [value])
        is_plain = {given.kind, to.kind} <= _PLAIN_KINDS
        op = "strict" if is_plain and self.dialect not in _FAILED_CAST_IS_NULL else "partial"
        return self.function(op, f"cast to {to.name}", to, [self.as_column(value)])

    def function(self, op: str, name: str, kind: ValueType, args: Sequence[Value]) -> Value:
        if kind.kind == "text":  # equal numbers that came about differently may be spelt so
            name += str([each.shape for each in args if each.type == types.ANY_SCALE])
        return call(op, name, kind, args)

    def _constant_as(self, value: Value, to: ValueType) -> Value | None:
        given = value.detail
        if value.op != "constant":
            return None
        if isinstance(given, str):
            has_time = to.kind == "moment" and declared(to).known
            if to.kind in ("date", "moment") and (found := _MOMENT.fullmatch(given)):
                with suppress(ValueError):
                    moment = datetime.fromisoformat(given)
                    seconds = moment.hour * 3600 + moment.minute * 60 + moment.second
                    days = moment.toordinal() + Fraction(seconds, 86400)
                    return number(days, to) if has_time or not found[1] else None
            return None
        if value.type.kind not in EXACT_KINDS:
            return None
        is_small = given.denominator == 1 and abs(given) < 2**24
        is_short = abs(given) < 10**8 and (given * 10**6).denominator == 1
        if (to.kind == "float" and is_small) or (to == DOUBLE and is_short):
            return number(given, to)
        if to.kind == "exact" and len(sizes := declared(to).sizes) == 2:
            digits = given * 10 ** sizes[1]
            fits = digits.denominator == 1 and abs(digits) < 10 ** sizes[0]
            return number(given, to) if fits else None
        return number(given, to) if to.kind in EXACT_KINDS and not given else None

    def compare(self, op: str, left: Value, right: Value) -> Value:
        """`op` is `equal`, `less`, `at most` or `same`."""
        if "null" in (left.op, right.op):
            return same(left, right) if op == "same" else null(BOOLEAN)
        left, right = self._in_one_type(left, right)
        kind = left.type.kind
        may_be_nan = kind in ("float", "other") and self.dialect not in _NAN_IS_GREATEST
        if kind == "loose" or may_be_nan:
            is_symmetric = op in ("equal", "same")
            args = sorted([left, right], key=lambda v: v.shape) if is_symmetric else [left, right]
            return call("call" if op == "same" else "partial", op, BOOLEAN, args)
        left, right = self.sortable(left), self.sortable(right)
        if op == "at most":
            return negated(applied("less", BOOLEAN, [right, left]))
        return same(left, right) if op == "same" else applied(op, BOOLEAN, [left, right])

    def sortable(self, value: Value) -> Value:
        """One value for all that are sorted as equal."""
        if value.type.kind == "float" and value.op != "constant":
            is_zero = same(value, number(_NEGATIVE_ZERO, value.type))
            return choose(is_zero, number(0, value.type), value)
        return call("strict", "place", value.type, [value]) if value.type.kind == "loose" else value

    def _in_one_type(self, left: Value, right: Value) -> tuple[Value, Value]:
        left, right = self._adapted(left, right.type), self._adapted(right, left.type)
        pair = sorted([left.type, right.type], key=str)
        kinds = {each.kind for each in pair}
        if left.type == right.type or kinds <= EXACT_KINDS or kinds <= {"date", "moment"}:
            return left, right
        if kinds == {"text"}:
            return self.as_column(left), self.as_column(right)
        if DOUBLE in pair and kinds <= NUMBER_KINDS:
            return self.cast(left, DOUBLE), self.cast(right, DOUBLE)
        to = signature("loose" if "loose" in kinds else "other", "compared", pair)
        return call("partial", to.name, to, [left]), call("partial", to.name, to, [right])

    def _adapted(self, value: Value, other: ValueType) -> Value:
        is_text = value.type == types.TEXT_LITERAL
        if is_text or other.kind == "float":
            value = self._constant_as(value, other) or value
        is_time = other.kind in ("date", "moment", "ordered") and not declared(other).sizes
        is_cast = is_time and declared(other).known and self.dialect in NEVER_ROUND
        return self.cast(value, other) if is_text and is_cast else value

    def arithmetic(self, op: str, left: Value, right: Value) -> Value:
        """`op` is `add`, `subtract` or `multiply`."""
        pair = [left.type, right.type]
        kinds = {each.kind for each in pair}
        exact_in = NEVER_ROUND if op == "multiply" else _ADD_EXACTLY
        if kinds == {"whole"} or (kinds <= EXACT_KINDS and self.dialect in exact_in):
            if op == "subtract":
                op, right = "add", self.minus(right)
            kind = self.types.of_arithmetic(op, pair, _literals([left, right]))
            return applied(op, kind, [left, right])
        if not kinds <= NUMBER_KINDS:
            kind = signature("loose" if kinds == {"loose"} else "other", op, pair)
            return call("partial", op, kind, [left, right])
        is_double = DOUBLE in pair
        args = [self.cast(each, DOUBLE) if is_double else each for each in (left, right)]
        if op != "subtract":
            args.sort(key=lambda each: each.shape)
        kind = DOUBLE if is_double else signature("other", op, sorted(pair, key=str))
        return call("strict" if "float" in kinds else "partial", op, kind, args)

    def minus(self, value: Value) -> Value:
        if value.type.kind not in EXACT_KINDS:
            kind = value.type if value.type == DOUBLE else signature("other", "minus", value.type)
            return call("partial", "minus", kind, [value])
        if value.op == "constant":
            return number(-Fraction(value.detail), value.type)
        return applied("multiply", value.type, [number(-1, types.WHOLE), value])
