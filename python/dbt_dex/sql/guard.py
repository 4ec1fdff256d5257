"""The gates that every statement passes."""

import re
from collections.abc import Iterable
from functools import lru_cache

import sqlglot
from sqlglot import exp

from dbt_dex.core.errors import QueryError
from dbt_dex.sql.parse import NotUnderstood, parse, unmarked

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
_PLAIN_NAME = re.compile(r"""(?<=[ (.])(["`])\w+\1(?=[,).]|$| [a-z<>=~])""", re.ASCII)
"""One quoted word that is not called. Which word it is cannot make a statement write."""


def require_select(sql: str, dialect: str | None) -> None:
    try:
        query = parse(sql, dialect)
    except NotUnderstood:
        raise QueryError("refused, since it is not a single SELECT that can be parsed") from None
    _require_read_only(query)


_require_select_once = lru_cache(4096)(require_select)


def require_parts(parts: Iterable[str], dialect: str | None) -> None:
    """The first gate, for statements that recur or differ only in the names that they read."""
    for part in parts:
        _require_select_once(_PLAIN_NAME.sub(r"\1n\1", part), dialect)


def require_scratch(sql: str, schema: str, dialect: str | None) -> None:
    """The second gate: only what creates, fills or drops an object of one scratch schema."""
    try:
        [statement] = sqlglot.parse(unmarked(sql, dialect), dialect=dialect)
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
