"""Column types, claimed only where they are certain.

sqlglot's own inference is a good guess, and a guess cannot prove a change safe. So a type that no
rule here fixes is a signature of the expression: equal signatures mean equal types.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

Kind = exp.DataType.Type
_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 19, "int128": 39}
_TEXTS = (exp.Upper, exp.Lower, exp.Trim, exp.Concat, exp.ConcatWs, exp.MD5, exp.Initcap)
_NUMBERS = (
    exp.Add,
    exp.Sub,
    exp.Mul,
    exp.Div,
    exp.Mod,
    exp.Neg,
    exp.Sum,
    exp.Avg,
    exp.Round,
    exp.Abs,
)
_AS_FIRST = (exp.Paren, exp.Alias, exp.Window, exp.Filter, exp.IgnoreNulls, exp.Nullif, exp.Min)
_AS_FIRST_TOO = (exp.Max, exp.AnyValue, exp.FirstValue, exp.LastValue, exp.Lag, exp.Lead)


@dataclass(frozen=True)
class Type:
    """A column's type: a known one, or a signature of what gives it."""

    name: str
    """A canonical type such as `decimal(10,2)`, or a signature that starts with `?`."""
    family: str | None = None

    @property
    def known(self) -> bool:
        return not self.name.startswith("?")

    @property
    def base(self) -> str:
        return self.name.partition("(")[0]

    @property
    def sizes(self) -> list[int]:
        inside = self.name.partition("(")[2].rstrip(")").split(",")
        return [int(size) for size in inside if size.isdigit()]

    def __str__(self) -> str:
        return self.name if self.known else "an unknown type"


NULL = Type("?null")


@cache
def named(text: str, dialect: str | None) -> Type:
    """The type that a contract, a seed's config or a catalog spells this way."""
    try:
        return _declared(exp.DataType.build(text, dialect=dialect), dialect)
    except (SqlglotError, ValueError):
        return Type("text", "text") if text.lower() == "string" else Type(text.lower())


def _declared(kind: exp.DataType, dialect: str | None) -> Type:
    name, sizes = kind.this.name.lower(), [each.name for each in kind.expressions]
    if kind.is_type(*exp.DataType.NESTED_TYPES) or kind.this == Kind.USERDEFINED:
        return Type(kind.sql(dialect).lower(), "nested")
    if kind.this in exp.DataType.TEXT_TYPES:
        limit = f"({sizes[0]})" if sizes and dialect != "duckdb" else ""
        return Type(f"text{limit}", "text")
    if dialect == "snowflake" and name in _DIGITS:
        name, sizes = "decimal", ["38", "0"]
    elif dialect == "bigquery" and name in _DIGITS:
        name = "bigint"
    elif name == "timestampntz":
        name = "timestamp"
    sizes += ["0"] if name == "decimal" and len(sizes) == 1 else []
    number, time = kind.this in exp.DataType.NUMERIC_TYPES, kind.this in exp.DataType.TEMPORAL_TYPES
    family = "number" if number else "time" if time else name
    return Type(name + (f"({','.join(sizes)})" if sizes else ""), family)


def signature(*parts: object, family: str | None = None) -> Type:
    return Type("?" + hashlib.sha1(repr(parts).encode()).hexdigest()[:12], family)


def common(types: list[Type]) -> Type:
    """The type of a CASE, a COALESCE or a union."""
    distinct = list(dict.fromkeys(each for each in types if each != NULL)) or [NULL]
    families = {each.family for each in distinct}
    family = distinct[0].family if len(families) == 1 else None
    return distinct[0] if len(distinct) == 1 else signature("common", distinct, family=family)


def type_of(node: exp.Expr, leaf: Callable[[exp.Expr], Type | None], dialect: str | None) -> Type:
    """`leaf` gives the type of a column or a subquery, and None for any other node."""

    def of(node: exp.Expr) -> Type:
        if found := leaf(node):
            return found
        if isinstance(node, exp.Cast):
            return _declared(node.to, dialect)
        if isinstance(node, exp.DataType):
            return _declared(node, dialect)
        if isinstance(node, exp.Null):
            return NULL
        if isinstance(node, exp.Literal):
            small = node.is_int and len(node.name) < 10
            digits = signature([len(part) for part in node.name.split(".")], family="number")
            return (
                named("text", None)
                if node.is_string
                else named("int", dialect)
                if small
                else digits
            )
        if isinstance(node, exp.Predicate | exp.Connector | exp.Not | exp.Boolean):
            return named("boolean", None)
        if isinstance(node, exp.Count | exp.RowNumber | exp.Rank | exp.DenseRank):
            return named("bigint", dialect)
        if isinstance(node, _TEXTS):
            return named("text", None)
        if isinstance(node, _AS_FIRST + _AS_FIRST_TOO) and not node.args.get("default"):
            return of(node.this)
        if isinstance(node, exp.Coalesce):
            return common([of(each) for each in (node.this, *node.expressions)])
        if isinstance(node, exp.Case):
            results = [*(each.args["true"] for each in node.args["ifs"]), node.args.get("default")]
            return common([of(each) for each in results if each])
        parts = [of(each) for each in node.iter_expressions()]
        families = {part.family for part in parts}
        if isinstance(node, exp.DPipe) and "text" in families:
            return named("text", None)
        words = [value for value in node.args.values() if isinstance(value, str)]
        # A literal argument, such as a scale or a format, can decide a function's type.
        words += (
            []
            if isinstance(node, exp.Binary)
            else [e.name for e in node.iter_expressions() if isinstance(e, exp.Literal)]
        )
        number = isinstance(node, _NUMBERS) and (
            families == {"number"} or not isinstance(node, exp.Add | exp.Sub)
        )
        return signature(node.key, words, parts, family="number" if number else None)

    return of(node)


def is_lossless(old: Type, new: Type) -> bool:
    """Whether every value of `old` provably survives a cast to `new`."""
    if old == new:
        return True
    if old.base in _DIGITS and new.base in _DIGITS:
        return _DIGITS[old.base] <= _DIGITS[new.base]
    if old.base == new.base == "text":
        return not new.sizes or (bool(old.sizes) and old.sizes <= new.sizes)
    sizes = (
        [_DIGITS[old.base], 0]
        if old.base in _DIGITS
        else old.sizes
        if old.base == "decimal"
        else []
    )
    if sizes and new.base == "decimal" and new.sizes:
        return new.sizes[1] >= sizes[1] and new.sizes[0] - new.sizes[1] >= sizes[0] - sizes[1]
    return (old.name, new.name) in {
        ("float", "double"),
        ("date", "timestamp"),
        *((small, "double") for small in ("tinyint", "smallint", "int")),
    }
