"""What runs SQL over invented rows. Nothing else in this package knows which engine that is."""

from collections.abc import Sequence
from typing import Any, Protocol

from dbt_dex.core.warehouse import Warehouse
from dbt_dex.profiler.calls import Sql

Rows = list[Sequence[Any]]
"""As a driver gives them."""


class Engine(Protocol):
    """A database that can run a SELECT which reads no table."""

    is_wide: bool
    """Whether it has PostgreSQL's lateral joins, so that a hundred fixtures cost about as one."""
    hash64: str
    """Where it is wide: a template for the hash of a text, such as `hash({})`."""

    def run(self, statement: str) -> tuple[list[str], Rows]:
        """The result's names and rows. Raises QueryError or TimeoutError."""

    def quote(self, name: str) -> str: ...

    def literal(self, text: str) -> str: ...

    def translated(self, query: str) -> str:
        """A query in the warehouse's dialect, as this engine runs it. Raises QueryError."""

    def type_name(self, kind: str) -> str:
        """This engine's name for a type of the warehouse."""


class WarehouseEngine:
    """The user's own warehouse, which has the last word on every witness."""

    def __init__(self, warehouse: Warehouse, sql: Sql) -> None:
        self._warehouse, self._sql = warehouse, sql
        self.is_wide, self.hash64 = sql.has("lateral_fixtures"), sql.fragment("hash64") or ""

    def run(self, statement: str) -> tuple[list[str], Rows]:
        return self._warehouse.invented(statement)

    def quote(self, name: str) -> str:
        return self._sql.quote(name)

    def literal(self, text: str) -> str:
        return self._sql.literal(text)

    def translated(self, query: str) -> str:
        return query

    def type_name(self, kind: str) -> str:
        return kind
