"""Read a user's text as one condition on a row, and as nothing more."""

import sqlglot
from sqlglot import exp

from dbt_dex.core.errors import DexError, QueryError
from dbt_dex.sql.clock import FixedClock
from dbt_dex.sql.guard import require_select
from dbt_dex.sql.misreadings import misread_part

_TESTS = (exp.Predicate, exp.Connector, exp.Not, exp.Escape, exp.Column, exp.Func)
_REFUSED = {
    (exp.Query, exp.Table): "has a subquery",
    (exp.AggFunc, exp.Window): "has an aggregate or a window",
    (exp.Rand, exp.Randn, exp.Uuid): "is random, so it would pick other rows each time",
    (exp.Placeholder, exp.Parameter, exp.Star, exp.Columns): "has a placeholder or a star",
}


def read_condition(text: str, dialect: str | None) -> exp.Expr:
    """Without comments, and with a clock that stands still. Raises DexError."""
    try:
        parsed = sqlglot.parse(FixedClock.now(dialect).put_in(text, dialect), dialect=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError, ValueError):
        raise _refused("does not parse") from None
    if len(parsed) != 1 or not parsed[0] or not isinstance(parsed[0].unnest(), _TESTS):
        raise _refused("is not one condition")
    condition = parsed[0]
    if part := misread_part(text, condition, dialect):
        raise _refused(f"has {part}, which the installed sqlglot misreads")
    for node in condition.walk():
        node.pop_comments()
    for kinds, why in _REFUSED.items():
        if condition.find(*kinds):
            raise _refused(why)
    columns = list(condition.find_all(exp.Column))
    if not columns:
        raise _refused("names no column")
    if any(column.table for column in columns):
        raise _refused("has a table's name before a column")
    try:
        require_select(f"select 1 as one from dex_rows where {condition.sql(dialect)}", dialect)
    except QueryError as error:
        raise _refused(f"is {error}") from None
    return condition


def _refused(why: str) -> DexError:
    return DexError(
        f"The option `where` {why}. Give one condition on a model's own columns, without the word"
        " WHERE, such as `--where \"region = 'north' and amount > 0\"`."
    )
