"""SQL that the older sqlglot releases which we admit read as other SQL, and so must not judge.

    interval '1 day 02:00:00'    is read as `interval '1 day'`

The installed parser is tried on an example of each, so one that reads it well is not held back.
The list comes from comparing the parsers at the two ends of the range in pyproject.toml. When
the lower end rises, delete what it reads well.
"""

import re
from functools import cache
from typing import NamedTuple

import sqlglot
from sqlglot import exp

_POSTGRES = ("postgres", "redshift")
_SPARK = ("spark", "databricks")
_JOINS_WITH_NOTHING = ("trino", "athena", "redshift", *_SPARK)
"""Where `listagg` puts nothing between values, unless it is given a separator."""
_VALUE_START = r"([(,=<>]|\b(select|distinct|where|on|by|having|and|or|when|then|else)\b)\s*"
_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.GT, exp.GTE, exp.LT, exp.LTE)


class Misreading(NamedTuple):
    """Text like `pattern` is at risk, if the parser takes `example` for `other`."""

    dialects: tuple[str, ...]
    """Empty for all."""
    pattern: str
    example: str
    other: str


MISREADINGS = (
    Misreading(
        (),
        r"\binterval\s*'(?!-?[\d.]+'|(\s*-?\d+(\.\d+)?\s*[a-z]+)+'|[\d: .-]+')",
        "interval '1 day 02:00:00'",
        "interval '1 day'",
    ),
    Misreading(("duckdb", "postgres"), "<=>", "a <=> b", "a is not distinct from b"),
    Misreading(("duckdb",), r"\[\s*:\s*[a-z_\"]", "a[:n]", "a[$n]"),
    Misreading(
        ("duckdb",),
        r"(->>?|\bjson_\w+\s*\([^;]*?,)\s*'(?![$/])[^']*[.\[*]",
        "a -> 'b.c'",
        "a -> '$.b.c'",
    ),
    Misreading(("postgres",), r"(?<![\w'\"])\d+_\d", "1_000", "1 as _000"),
    Misreading(("postgres",), r"(?<![\w'\"])0x", "0xff", "x'ff'"),
    Misreading(("postgres",), _VALUE_START + r"\+\s*'", "+'1'", "'1'"),
    Misreading(("postgres",), _VALUE_START + r"(not\s+)?like\s*\(", "like(a, b)", "b like a"),
    Misreading(
        ("snowflake",), r"\bdiv0null\b", "div0null(a, b)", "iff(b = 0 or b is null, 0, a / b)"
    ),
    Misreading(_SPARK, r"[(,]\s*values\b(?!\s*[(\d'])", "f(values, 0)", "f(values (0))"),
)


def misread_part(sql: str, tree: exp.Expr, dialect: str | None) -> str | None:
    """What the installed parser may have got wrong in `tree`, which it made of `sql`."""
    for each in _active(dialect):
        if re.search(each.pattern, sql, re.IGNORECASE):
            return f"SQL such as `{each.example}`"
    return next(filter(None, (_misshapen(node, dialect) for node in tree.walk())), None)


@cache
def _active(dialect: str | None) -> list[Misreading]:
    def read(value: str) -> exp.Expr | None:
        try:
            return sqlglot.parse_one(f"select {value}", dialect=dialect)
        except sqlglot.errors.SqlglotError:
            return None

    ours = (each for each in MISREADINGS if not each.dialects or dialect in each.dialects)
    return [each for each in ours if (tree := read(each.example)) and tree == read(each.other)]


def _misshapen(node: exp.Expr, dialect: str | None) -> str | None:
    """No right reading of the dialect has these shapes."""
    if isinstance(node, exp.Join) and dialect in ("duckdb", *_POSTGRES):
        has_condition = node.args.get("on") or node.args.get("using")
        if has_condition and (node.kind == "CROSS" or node.method == "NATURAL"):
            return "a cross or natural join inside another join"
    if isinstance(node, exp.GroupConcat) and dialect in _JOINS_WITH_NOTHING:
        return None if node.args.get("separator") else "`listagg` with no separator"
    if isinstance(node, exp.Column) and isinstance(node.parent, exp.Group) and dialect == "trino":
        return "`group by auto`" if node.sql().lower() == "auto" else None
    if dialect in _SPARK and isinstance(node.parent, _COMPARISONS):
        is_test = isinstance(node, exp.Predicate) and not isinstance(node, exp.SubqueryPredicate)
        if is_test and isinstance(node, exp.Binary | exp.In | exp.Between):
            return "comparisons in a row with no parentheses"
    return None
