"""The places where SQL fails on a value of the right type, as a cast of `n/a` to a number does."""

from sqlglot import exp

from dbt_dex.sql.types import Type, named

DIVISOR = Type("a divisor", "number")
PARSED = Type("a date, a number or JSON")
"""What a function reads out of text, by a format of its own."""
_PARSERS = (
    *(exp.StrToDate, exp.StrToTime, exp.StrToUnix, exp.TsOrDsToDate, exp.TsOrDsToTimestamp),
    *(exp.TimeStrToTime, exp.Date, exp.Timestamp, exp.DateFromParts, exp.TimestampFromParts),
    *(exp.ToNumber, exp.ToDouble, exp.ParseJSON, exp.JSONExtract, exp.JSONExtractScalar),
)
_HIDES_THE_VALUE = (exp.Predicate, exp.Count, exp.Length, exp.Query, exp.TryCast, exp.Try)


def conversion_of(column: exp.Column, dialect: str | None) -> tuple[Type, bool] | None:
    """What its value has to fit, and whether it gets there unchanged."""
    inner: exp.Expr = column
    is_unchanged = True
    while (user := inner.parent) and not isinstance(user, _HIDES_THE_VALUE):
        if isinstance(user, exp.Cast):
            target = named(user.to.sql(dialect), dialect)
            if target.family != "text" or target.sizes:
                return target, is_unchanged
        elif isinstance(user, _PARSERS) and not user.args.get("safe"):
            return PARSED, is_unchanged
        elif _fails_on_zero(user, inner):
            return DIVISOR, is_unchanged
        is_unchanged &= isinstance(user, exp.Paren | exp.Trim | exp.Nullif)
        inner = user
    return None


def _fails_on_zero(user: exp.Expr, operand: exp.Expr) -> bool:
    if not isinstance(user, exp.Div | exp.IntDiv | exp.Mod) or operand is not user.expression:
        return False
    divisor = operand.unnest()
    is_guarded = isinstance(divisor, exp.Nullif) and divisor.expression.name == "0"
    return not (is_guarded or user.args.get("safe"))
