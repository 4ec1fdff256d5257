"""Parse a model's SQL, and tie each column to the relation that it comes from."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import sqlglot
from sqlglot import Dialect, exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from dbt_dex.core.memo import remembered_tree
from dbt_dex.sql.date_parts import with_units_as_columns
from dbt_dex.sql.misreadings import misread_part

# sqlglot warns about syntax that it does not know. Callers report that in their own words.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)
# The parser takes about 25 frames for each level of parentheses, so this allows 200 levels.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 5000))

INLINED = "__dbt__cte__"
"""How the CTE of an ephemeral model begins."""
MAX_SQL_CHARACTERS = 2_000_000


class NotUnderstood(Exception):
    """The SQL cannot be analysed. The message says why."""


class NotBuilt(NotUnderstood):
    """It could be, if a relation that it reads were there."""


def parse(sql: str, dialect: str | None, pivots: bool = False) -> exp.Query:
    """`pivots` admits DuckDB's PIVOT and UNPIVOT statements, which sqlglot's scopes cannot read."""
    if len(sql) > MAX_SQL_CHARACTERS:
        raise NotUnderstood(f"its SQL is longer than {MAX_SQL_CHARACTERS:,} characters")
    try:
        reader, text = Dialect.get_or_raise(dialect), unmarked(sql, dialect)
        parsed = reader.parser().parse(with_units_as_columns(reader.tokenize(text), dialect), text)
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        if isinstance(error.__cause__ or error, RecursionError):
            raise NotUnderstood("its SQL is nested too deeply") from None
        where = "".join(f" at line {e['line']}" for e in getattr(error, "errors", [])[:1])
        raise NotUnderstood(f"its compiled SQL does not parse{where}") from None
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    if pivots:
        statements = [_selected(s) if isinstance(s, exp.Pivot) else s for s in statements]
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise NotUnderstood("its SQL is not a single SELECT")
    units = (call.args.get("unit") for call in statements[0].find_all(exp.TimestampTrunc))
    if any(
        isinstance(unit, exp.Var) and not unit.name for unit in units
    ):  # Spark's parser drops it
        raise NotUnderstood("the unit of its `date_trunc` is no constant")
    if part := misread_part(text, statements[0], dialect):
        raise NotUnderstood(f"the installed sqlglot misreads {part}, and a later one does not")
    return statements[0]


@remembered_tree
def shared_tree(sql: str, dialect: str | None) -> exp.Query:
    """One parse for all who only read it. Pivot statements are admitted."""
    return parse(sql, dialect, pivots=True)


def unmarked(sql: str, dialect: str | None) -> str:
    """With a space for each byte-order mark outside quotes. dbt can inline one anywhere."""
    if "\ufeff" not in sql:
        return sql
    characters = list(sql.replace("\ufeff", " "))
    for token in sqlglot.tokenize("".join(characters), dialect):
        characters[token.start : token.end + 1] = sql[token.start : token.end + 1]
    return "".join(characters)


def without_comments(sql: str, dialect: str | None) -> str:
    """All else stays as it was written."""
    parts, end = [], 0
    for token in sqlglot.tokenize(unmarked(sql, dialect), dialect):
        gap = sql[end : token.start]
        parts += ["\n" if gap.strip() else gap, sql[token.start : token.end + 1]]
        end = token.end + 1
    return "".join(parts)


def _selected(pivot: exp.Pivot) -> exp.Select:
    """DuckDB's PIVOT or UNPIVOT statement, as the SELECT that means the same."""
    ctes = pivot.args.get("with_")
    pivot.set("with_", None)
    source = exp.Subquery(this=pivot, alias=exp.TableAlias(this=exp.to_identifier("dex_pivot")))
    return exp.Select(expressions=[exp.Star()], from_=exp.From(this=source), with_=ctes)


def stored_name(name: str, dialect: str | None) -> str:
    """A name from the catalog, spelled as it is in a qualified query."""
    identifier = exp.to_identifier(name, quoted=True)
    return Dialect.get_or_raise(dialect).normalize_identifier(identifier).name


def bare_name(name: str, dialect: str | None, sql: str = "") -> str:
    """A name from the catalog as people write it. Few keywords have a `_`, and none is `id`.

    Nor is one that `sql` passes to a function or compares, with no quotes and no table.
    """
    folded = Dialect.get_or_raise(dialect).normalize_identifier(exp.to_identifier(name)).name
    is_plain = folded == name and re.fullmatch(
        r"(?ia)id|(?!current_|session_user)[a-z]\w*_\w+", name
    )
    if (
        folded == name
        and name.isidentifier()
        and name.lower() not in ("user", "null", "true", "false")
    ):
        is_plain = is_plain or re.search(rf"(?i)\w\({name}\)|(\s|\(){name} [=<>]", sql)
    return name.lower() if is_plain else exp.to_identifier(name, quoted=True).sql(dialect)


def relation_key(table: exp.Table) -> str:
    return ".".join(part.name for part in table.parts).lower()


def qualified(
    query: exp.Query, dialect: str | None, columns_of: Callable[[str], list[str] | None]
) -> exp.Query:
    """The query with stars and USING expanded and each column's source named, where known."""
    query = normalize_identifiers(query, dialect=dialect)
    tables = [table for table in query.find_all(exp.Table) if table.db]
    depth, mapping = max((len(table.parts) for table in tables), default=0), {}  # type: ignore[var-annotated]
    for table in tables:
        if len(table.parts) == depth and (columns := columns_of(relation_key(table))):
            level: dict[str, Any] = mapping
            for part in table.parts:
                level = level.setdefault(part.name, {})
            level.update({stored_name(name, dialect): "unknown" for name in columns})
    schema = MappingSchema(mapping, dialect=dialect, normalize=False)
    try:
        return qualify(query, dialect=dialect, schema=schema, validate_qualify_columns=False)
    # sqlglot asserts that a subquery is no PIVOT statement.
    except (sqlglot.errors.SqlglotError, RecursionError, AssertionError):
        raise NotUnderstood("its columns cannot be resolved against the catalog") from None


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    """The parts of a WHERE, HAVING or ON that are joined by AND."""
    if condition is None:
        return []
    if isinstance(condition, exp.Where | exp.Having | exp.Qualify | exp.Paren):
        return conjuncts(condition.this)
    if isinstance(condition, exp.And):
        return [leaf for part in condition.flatten() for leaf in conjuncts(part)]
    return [condition]


def own_nodes(node: exp.Expr) -> Iterator[exp.Expr]:
    """The nodes under `node`, without those of nested queries."""
    return node.walk(prune=lambda each: each is not node and isinstance(each, exp.Query))


def cte_name(node: exp.Expr) -> str | None:
    cte = node.find_ancestor(exp.CTE)
    return cte.alias if cte else None


def inlined_model(node: exp.Expr) -> str | None:
    """The name of the ephemeral model whose inlined SQL holds `node`."""
    while cte := node.find_ancestor(exp.CTE):
        if cte.alias.lower().startswith(INLINED):
            return cte.alias[len(INLINED) :]
        node = cte
    return None
