"""The type of a value, and how much a proof may take for granted about it.

`integer + bigint` is a `bigint` on every warehouse. Where no rule here is certain, the type is a
signature of what gives it, so equal types are still equal and nothing else is.
"""

import hashlib
from collections.abc import Iterable
from typing import Literal, NamedTuple

from dbt_dex.sql.types import Type, named

Kind = Literal[
    "whole",
    "exact",
    "float",
    "text",
    "boolean",
    "date",
    "moment",
    "ordered",
    "other",
    "loose",
    "null",
    "row",
]
"""A `moment` has no time zone. `loose` values, such as lists, compare by rules of their own."""


class ValueType(NamedTuple):
    """A known type such as `decimal(10,2)`, or a signature that starts with `?`."""

    name: str
    kind: Kind
    scale: int | None = None


BOOLEAN = ValueType("boolean", "boolean")
TEXT = ValueType("text", "text")
DATE = ValueType("date", "date")
DOUBLE = ValueType("double", "float")
ANY_SCALE = ValueType("decimal", "exact")
"""PostgreSQL's `numeric`, in which 1.0 and 1.00 are equal but are spelt differently."""
WHOLE = ValueType("?whole", "whole", 0)
EXACT = ValueType("?exact", "exact")
UNTYPED_NULL = ValueType("?null", "null")
WHOLE_LITERAL = ValueType("?whole literal", "whole", 0)
TEXT_LITERAL = ValueType("?text literal", "text")
"""A literal takes the type of what it meets, until it becomes a column."""

EXACT_KINDS = {"whole", "exact"}
NUMBER_KINDS = {"whole", "exact", "float"}
NEVER_ROUND = ("duckdb", "postgres")
"""These fail where a decimal has too many digits. Others may round it."""
_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 19, "int128": 38}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(_DIGITS, "whole"),
    **dict.fromkeys(["float", "double"], "float"),
    **dict.fromkeys(["timestamp", "datetime"], "moment"),
    **dict.fromkeys(["timestamptz", "timestampltz", "time", "uuid"], "ordered"),
    **dict.fromkeys(["interval", "variant", "super", "json", "jsonb"], "loose"),
    **{"decimal": "exact", "text": "text", "boolean": "boolean", "date": "date"},
}


def signature(kind: Kind, *parts: object, scale: int | None = None) -> ValueType:
    name = "?" + hashlib.sha1(repr(parts).encode()).hexdigest()[:20]
    return ValueType(name, kind, 0 if kind == "whole" else scale)


class TypeRules:
    """How one warehouse types its expressions."""

    def __init__(self, dialect: str | None) -> None:
        self.dialect = dialect
        self.integer, self.bigint = self.named("int"), self.named("bigint")

    def named(self, text: str) -> ValueType:
        found, spelled = named(text, self.dialect), text.lower()
        is_padded = "char" in spelled and "var" not in spelled and self.dialect != "duckdb"
        if is_padded or found.family == "nested" or "interval" in spelled:
            return ValueType(spelled, "loose")
        kind = _KINDS.get(found.base, "other")
        if kind == "exact" and "(" not in text and "int" not in spelled:
            # A catalog may leave the scale out, and then it is not the default one.
            return ANY_SCALE if self.dialect == "postgres" else signature("exact", spelled)
        if kind == "exact" and len(found.sizes) == 2:
            is_whole = self.dialect == "snowflake" and not found.sizes[1]
            return ValueType(found.name, "whole" if is_whole else "exact", found.sizes[1])
        return ValueType(found.name, kind, 0 if kind == "whole" else None)

    def of_column(self, given: ValueType) -> ValueType:
        return {WHOLE_LITERAL: self.integer, TEXT_LITERAL: TEXT}.get(given, given)

    def common(self, given: Iterable[ValueType], literals: Iterable[object] = ()) -> ValueType:
        """The type of a CASE, a COALESCE or a union."""
        types = sorted(set(given) - {UNTYPED_NULL}, key=str) or [UNTYPED_NULL]
        kinds = {each.kind for each in types}
        if len(types) == 1:
            return self.of_column(types[0])
        if kinds <= EXACT_KINDS:
            return self.of_arithmetic("common", types, literals)
        if DOUBLE in types and kinds <= NUMBER_KINDS:
            return DOUBLE
        firm = [each for each in types if each != TEXT_LITERAL]
        if firm == [TEXT] or (firm == [DATE] and self.dialect in NEVER_ROUND):
            return firm[0]
        if kinds == {"text"}:
            return signature("text", types)
        return signature("loose" if "loose" in kinds else "other", types)

    def of_arithmetic(
        self, operator: str, given: Iterable[ValueType], literals: Iterable[object]
    ) -> ValueType:
        """For whole numbers and decimals. A small type grows if a literal does not fit it."""
        types = sorted(given, key=str)
        if all(each.kind == "whole" for each in types):
            return self._widest(types) or signature(
                "whole", operator, types, sorted(map(str, literals))
            )
        if self.dialect == "postgres":
            return ANY_SCALE
        scales = [each.scale for each in types if each.scale is not None]
        if self.dialect != "duckdb" or len(scales) < len(types):
            return signature("exact", operator, types)
        scale = sum(scales) if operator == "multiply" else max(scales)
        if operator == "common" and any(
            each.scale != scale and _whole_digits(each) + scale > 38 for each in types
        ):
            return signature("exact", operator, types)  # DuckDB gives up decimals to make room
        if any(each.name == f"decimal(38,{scale})" for each in types):
            return self.named(f"decimal(38,{scale})")
        return signature("exact", operator, types, scale=scale)

    def of_sum(self, given: ValueType) -> ValueType:
        given = self.of_column(given)
        if self.dialect == "duckdb" and given.scale is not None:
            return self.named("hugeint" if given.kind == "whole" else f"decimal(38,{given.scale})")
        if self.dialect == "postgres" and given.name in ("smallint", "int"):
            return self.bigint
        if self.dialect == "postgres":
            is_numeric = given.kind == "exact" or given == self.bigint
            return ANY_SCALE if is_numeric else signature("exact", "sum", given)
        if given in (self.integer, self.bigint):
            return self.bigint
        return signature(given.kind, "sum", given)

    def _widest(self, types: list[ValueType]) -> ValueType | None:
        firm = {each for each in types if each != WHOLE_LITERAL} or {self.integer}
        if firm == {self.integer}:
            return self.integer
        if all(each.name in _DIGITS for each in firm):
            widest = max(firm, key=lambda each: _DIGITS[each.name])
            if _DIGITS[widest.name] >= _DIGITS["int"]:
                return widest
        return None


def _whole_digits(given: ValueType) -> int:
    if len(sizes := declared(given).sizes) == 2:
        return sizes[0] - sizes[1]
    return _DIGITS.get("int" if given == WHOLE_LITERAL else given.name, 38)


def declared(given: ValueType) -> Type:
    return Type(given.name)
