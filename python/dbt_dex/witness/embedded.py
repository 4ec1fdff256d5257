"""A DuckDB in this process, on which rows are searched for whatever the warehouse is.

Transpiling can change what SQL means, so what it finds counts only once the warehouse agrees.

`hazards`, the tests that `mutate` suggests and the refutations of `diff` all search on a DuckDB
inside dbt-dex, whatever your warehouse, with the SQL and the types transpiled. It lives in
memory, opens no file, fetches no extension, and stops a statement after 5 seconds.

Your warehouse gets only the shrunk rows, in statements that read no table: one for each query
that the witness rests on, and one for the parents' further tests. A witness that it does not
confirm is dropped, and the results that you see are its own. So where transpiling changes what
SQL means, a fault can be missed, but none is made up.

SQL that DuckDB cannot run, such as a call of your own function, is searched on the warehouse.
DuckDB and PostgreSQL then take about 100 fixtures in one statement, and other engines 8.
"""

import re
import threading
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import sqlglot
from sqlglot import Dialect, exp
from sqlglot.dialects.dialect import NormalizationStrategy
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from dbt_dex.core.errors import QueryError
from dbt_dex.core.memo import remembered
from dbt_dex.witness.engine import Rows
from dbt_dex.witness.hints import JSON_PARTS
from dbt_dex.witness.runner import FixtureRunner

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SECONDS = 5
"""For one statement."""
_SEALED: dict[str, str | int] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
    "temp_directory": "",
    "memory_limit": "1GB",
    "threads": 1,
}
_FOLDING = (NormalizationStrategy.LOWERCASE, NormalizationStrategy.UPPERCASE)


def embedded(runner: FixtureRunner, *queries: str, is_lenient: bool = False) -> FixtureRunner:
    """A runner to search with. It is the given one if DuckDB cannot run one of these queries."""
    local = replace(
        runner, engine=EmbeddedEngine(runner.bound.dialect, is_lenient), fallback=runner
    )
    return local if all(map(local.can_run, queries)) else runner


class EmbeddedEngine:
    """Runs a dialect's SQL in memory. It reaches no file, no network and no further extension."""

    is_wide, hash64 = True, "hash({})"

    def __init__(self, dialect: str | None, is_lenient: bool = False) -> None:
        """If lenient, a bad cast or JSON gives null, so that one fixture does not fail the rest."""
        self._dialect, self._is_lenient = dialect, is_lenient
        self._connection = _database().cursor()
        divides_integers = Dialect.get_or_raise(dialect).TYPED_DIVISION
        self._connection.execute(f"set integer_division = {divides_integers}; set timezone = 'UTC'")

    def run(self, statement: str) -> tuple[list[str], Rows]:
        import duckdb

        deadline = threading.Timer(SECONDS, self._connection.interrupt)
        deadline.start()
        try:
            result = self._connection.execute(statement)
            return [column[0] for column in result.description], list(result.fetchall())
        except (duckdb.InterruptException, duckdb.OutOfMemoryException):
            raise TimeoutError from None
        except (duckdb.Error, OverflowError) as error:
            raise QueryError(type(error).__name__) from None
        finally:
            deadline.cancel()

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def translated(self, query: str) -> str:
        if self._dialect != "duckdb" or (self._is_lenient and re.search("(?i)->|json|::", query)):
            query = _transpiled(query, self._dialect, self._is_lenient)
        return re.sub(r"(?i)\bcast ?\(", "try_cast(", query) if self._is_lenient else query

    def type_name(self, kind: str) -> str:
        return _type_name(kind, self._dialect)


@cache
def _database() -> "DuckDBPyConnection":
    import duckdb  # only a search pays for the import

    return duckdb.connect(":memory:", config={**_SEALED})


@partial(remembered, most=64)
def _transpiled(query: str, dialect: str | None, guards_json: bool) -> str:
    """The result's columns keep the names that the warehouse would give them."""
    try:
        tree = sqlglot.parse_one(query, dialect=dialect)
        if Dialect.get_or_raise(dialect).normalization_strategy in _FOLDING:
            tree = normalize_identifiers(tree, dialect=dialect)
        for node in list(tree.find_all(*JSON_PARTS, exp.ParseJSON)) if guards_json else []:
            if isinstance(text := node.this, exp.Column):
                is_valid = exp.Anonymous(this="json_valid", expressions=[text.copy()])
                node.set("this", exp.paren(exp.case().when(is_valid, text)))
        return tree.sql("duckdb", identify=True, comments=False, copy=False)
    except (SqlglotError, RecursionError, ValueError):
        raise QueryError("not transpiled") from None


@cache
def _type_name(kind: str, dialect: str | None) -> str:
    """Text stands in for a type that DuckDB lacks, since most such columns are only passed on."""
    try:
        name = kind if dialect == "duckdb" else exp.DataType.build(kind, dialect).sql("duckdb")
        EmbeddedEngine("duckdb").run(f"select cast(null as {name})")
    except (SqlglotError, ValueError, QueryError):
        return "varchar"
    return name
