"""What the prover makes of syntax whose meaning it does not know.

`left(name, 3)` is spelled `left(this=?, expression=?)`, and has two operands. Whatever it does, it
gives the same for the same operands. That cannot be said of a function that a user has defined.
"""

from collections.abc import Collection

from sqlglot import exp

from dbt_dex.semantics.terms import WHOLE_ROWS
from dbt_dex.sql.clock import is_clock

_OPERANDS = (
    *(exp.Column, exp.Literal, exp.Null, exp.Boolean, exp.Paren, exp.Subquery, exp.Interval),
    *(exp.Func, exp.Predicate, exp.Unary, exp.Binary, exp.Bracket, exp.AtTimeZone),
    *(exp.Window, exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls),
)
_NO_OPERANDS = (exp.Any, exp.All, exp.Kwarg, exp.PropertyEQ)
_MAKE_ROWS = (exp.UDTF, exp.Explode, exp.GenerateSeries, exp.Inline, exp.JSONKeys)
_BUILT_IN = frozenset(
    """
    age array_to_json btrim cardinality century date_add date_format date_parse date_part date_sub
    datepart datesub dayname decade div element_at epoch_ns epoch_us format_datetime
    from_iso8601_date from_iso8601_timestamp from_unixtime gcd hash hashtext isfinite isodow isoyear
    json_array_length json_build_object json_extract_path_text json_typeof json_valid
    jsonb_array_length jsonb_build_object jsonb_extract_path_text jsonb_typeof lcm list_extract
    list_position make_date make_timestamp monthname num_nonnulls num_nulls octet_length printf
    regexp_match regexp_split_to_array strip_accents strlen timezone to_days to_hours to_json
    to_jsonb to_minutes to_months to_seconds to_utf8 to_weeks to_years trunc try_strptime weekday
    with_timezone yearweek
    """.split()  # noqa: SIM905
)
"""Warehouses' own functions of one row that sqlglot has no class for."""


class Obstacle(Exception):
    """No proof can be had. The message says why, as a clause."""


class Unread(Obstacle):
    """A construct that is equal only to itself, together with the query that holds it."""

    def __init__(self, construct: str) -> None:
        super().__init__(f"the edit touches a query with {construct}, which no proof looks into")


def name_of(node: exp.Expr) -> str:
    if isinstance(node, exp.Anonymous):
        return f"the function `{node.name.lower()}`"
    return f"`{node.sql_name().lower() if isinstance(node, exp.Func) else node.key}`"


def has_only(node: exp.Expr, *known: str) -> bool:
    return all(key in known or not value for key, value in node.args.items())


def require_only(node: exp.Expr, *known: str) -> None:
    for key, value in node.args.items():
        if value and key not in known:
            raise Unread(f"`{key.strip('_')}` in its {name_of(node)}")


def is_unknown_function(node: exp.Expr) -> bool:
    """Whether it may aggregate, make rows, or give another value each time."""
    if isinstance(node, exp.Dot):
        return isinstance(node.expression, exp.Func)
    is_named = isinstance(node, exp.Anonymous | exp.AnonymousAggFunc)
    return is_named and node.name.lower() not in _BUILT_IN and not is_clock(node)


def is_operand(node: exp.Expr) -> bool:
    return isinstance(node, _OPERANDS) and not isinstance(node, _NO_OPERANDS)


def require_scalar(node: exp.Expr) -> None:
    if isinstance(node, (*_MAKE_ROWS, *WHOLE_ROWS, exp.AggFunc, exp.Query, exp.Table, exp.Lambda)):
        raise Unread(name_of(node))


def spelled(
    node: exp.Expr, operands: list[exp.Expr] | None = None, without: Collection[str] = ()
) -> str:
    """Its structure as text. With `operands`, those are left out of the text and added there."""

    def part(child: object) -> str:
        if isinstance(child, list):
            return f"[{', '.join(map(part, child))}]"
        if not isinstance(child, exp.Expr):
            return repr(child)
        if operands is None or isinstance(child, exp.DataType):
            return spelled(child)
        if isinstance(child, exp.Subquery) and isinstance(node, exp.Array | exp.Any | exp.All):
            raise Unread(f"a subquery in {name_of(node)}")
        if is_operand(child) and not (isinstance(node, exp.Escape) and child is node.this):
            operands.append(child)
            return "?"
        require_scalar(child)
        return spelled(child, operands)

    if operands is not None and is_unknown_function(node):
        raise Unread(name_of(node))
    if isinstance(node, exp.Var) and isinstance(node.parent, exp.TimeUnit | exp.Extract):
        return repr(node.name.lower())
    args = {key: value for key, value in node.args.items() if value is not None and value != []}
    if isinstance(node, exp.Anonymous) and isinstance(node.this, str):
        args["this"] = node.name.lower()
    parts = (f"{key}={part(args[key])}" for key in sorted(args) if key not in without)
    return f"{node.key}({', '.join(parts)})"
