"""The gate that admits only a single read-only SELECT."""

import logging

import sqlglot
from sqlglot import exp

from dbt_dex.errors import QueryError

# sqlglot warns about syntax that it does not know. Callers report that in their own words.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

_WRITING_CLAUSES = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.NextValueFor)
_WRITING_FUNCTIONS = (
    "nextval",
    "setval",
    "set_config",
    "checkpoint",
    "force_checkpoint",
    "dblink",
    "lo_",
    "pg_terminate",
    "pg_cancel",
    "pg_advisory",
    "postgres_execute",
    "mysql_execute",
    "system$",
)


def require_select(sql: str, dialect: str | None) -> None:
    try:
        statements = sqlglot.parse(sql, dialect=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise QueryError("refused, since it does not parse as a SELECT") from None
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise QueryError("refused, since it is not a single SELECT")
    for node in statements[0].walk():
        if isinstance(node, _WRITING_CLAUSES) or (
            isinstance(node, exp.Anonymous) and node.name.lower().startswith(_WRITING_FUNCTIONS)
        ):
            raise QueryError("refused, since it is not read-only")
