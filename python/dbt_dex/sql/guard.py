"""The gate that admits only a single read-only SELECT."""

from sqlglot import exp

from dbt_dex.errors import QueryError
from dbt_dex.sql.parse import NotUnderstood, parse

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
        query = parse(sql, dialect)
    except NotUnderstood:
        raise QueryError("refused, since it is not a single SELECT that can be parsed") from None
    for node in query.walk():
        if isinstance(node, _WRITING_CLAUSES) or (
            isinstance(node, exp.Anonymous) and node.name.lower().startswith(_WRITING_FUNCTIONS)
        ):
            raise QueryError("refused, since it is not read-only")
