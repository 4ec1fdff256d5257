"""The gates that every statement passes, as the very text that the driver gets.

A statement that starts as a query, and has no semicolon and no word that writes, cannot write. That
is quick to see, which matters when statements come by the thousand. All others are parsed.
"""

import re

import sqlglot
from sqlglot import exp

from dbt_dex.core.errors import QueryError
from dbt_dex.sql.parse import NotUnderstood, parse, unmarked
from dbt_dex.sql.quoting import bare_code

SCRATCH_PREFIX = "dex_scratch_"
RUN_PREFIX = re.compile(r"dex_\d{10}_[0-9a-f]{6}_\d+_")
"""How the names of one run's tables begin, in a schema that holds other tables too."""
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
_WRITING_WORDS = frozenset(
    {"alter", "attach", "call", "copy", "create", "delete", "drop", "execute", "export", "grant"}
    | {"insert", "into", "merge", "nextval", "revoke", "share", "truncate", "update"}
)
_WRITING_CALL = re.compile(
    rf"""\b(?:{"|".join(map(re.escape, _WRITING_FUNCTIONS))})[\w$]*["`]?\s*(?:\(|--|/\*)"""
)
_QUERY_START = re.compile(r"[\s(]*(?:select|with|show stats for \(select)\b")
_NEXT_VALUE = re.compile(r"next\s+value")
_WORD = re.compile("[a-z_]+")
_BODY = " as (\n"


def require_select(sql: str, dialect: str | None) -> None:
    """The first gate: one SELECT that only reads."""
    if _is_plain_select(sql, dialect):
        return
    try:
        query = parse(sql, dialect, pivots=True)
    except NotUnderstood:
        raise QueryError("refused, since it is not a single SELECT that can be parsed") from None
    _require_read_only(query)


def require_scratch(sql: str, schema: str, dialect: str | None, prefix: str = "") -> None:
    """The second gate: only what creates, fills or drops an object of one run's scratch space."""
    head, _, body = sql.partition(_BODY)
    if _is_plain_select(body, dialect):  # then the head alone says what is written
        sql = f"{head}{_BODY}select 1)"
    try:
        [statement] = sqlglot.parse(unmarked(sql, dialect), dialect=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError, ValueError):
        raise QueryError("refused, since it is not a single statement that can be parsed") from None
    if not isinstance(statement, exp.Create | exp.Drop | exp.Insert):
        raise QueryError("refused, since it neither creates, fills nor drops")
    targets = statement.args.get("tables") or [statement.this]
    tables = [target.find(exp.Table) for target in targets]
    is_ours = RUN_PREFIX.fullmatch(prefix) if prefix else schema.lower().startswith(SCRATCH_PREFIX)
    if not is_ours or not all(
        table and table.db.lower() == schema.lower() and table.name.startswith(prefix)
        for table in tables
    ):
        raise QueryError("refused, since it is outside scratch space")
    for part in statement.iter_expressions():
        _require_read_only(part)


def _is_plain_select(sql: str, dialect: str | None) -> bool:
    text = sql.lower()
    if _WRITING_CALL.search(text):  # a function's name may be quoted
        return False
    bare = bare_code(text, dialect) or ""
    is_query = _QUERY_START.match(bare) and not _NEXT_VALUE.search(bare)
    return bool(is_query) and _WRITING_WORDS.isdisjoint(_WORD.findall(bare))


def _require_read_only(tree: exp.Expr) -> None:
    for node in tree.walk():
        if (
            isinstance(node, _WRITING_CLAUSES)
            or (
                isinstance(node, exp.Anonymous) and node.name.lower().startswith(_WRITING_FUNCTIONS)
            )
            or (isinstance(node, exp.Column) and _is_sequence(node))
        ):
            raise QueryError("refused, since it is not read-only")


def _is_sequence(column: exp.Column) -> bool:
    """Snowflake's `ids.nextval`."""
    return bool(column.table) and column.name.lower() == "nextval" and not column.this.quoted
