"""The gates that every statement passes."""

import sqlglot
from sqlglot import exp

from dbt_dex.errors import QueryError
from dbt_dex.sql.parse import NotUnderstood, parse

SCRATCH_PREFIX = "dex_scratch_"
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
    _require_read_only(query)


def require_scratch(sql: str, schema: str, dialect: str | None) -> None:
    """The second gate: only what creates, fills or drops an object of one scratch schema."""
    try:
        [statement] = sqlglot.parse(sql, dialect=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError, ValueError):
        raise QueryError("refused, since it is not a single statement that can be parsed") from None
    if not isinstance(statement, exp.Create | exp.Drop | exp.Insert):
        raise QueryError("refused, since it neither creates, fills nor drops")
    targets = statement.args.get("tables") or [statement.this]
    tables = [target.find(exp.Table) for target in targets]
    if not schema.lower().startswith(SCRATCH_PREFIX) or not all(
        table and table.db.lower() == schema.lower() for table in tables
    ):
        raise QueryError("refused, since it is outside scratch space")
    for part in statement.iter_expressions():
        _require_read_only(part)


def _require_read_only(tree: exp.Expr) -> None:
    for node in tree.walk():
        if isinstance(node, _WRITING_CLAUSES) or (
            isinstance(node, exp.Anonymous) and node.name.lower().startswith(_WRITING_FUNCTIONS)
        ):
            raise QueryError("refused, since it is not read-only")
