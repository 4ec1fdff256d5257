"""What capabilities need from a warehouse and from dbt. `dbt_dex.dbt` implements both."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Warehouse(Protocol):
    dialect: str | None
    """The name of the SQL dialect in sqlglot."""

    def query(self, sql: str) -> list[list[Any]]:
        """Run one read-only SELECT. Raises QueryError when it fails."""

    def each(self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        """Map `work` over `items` on dbt's threads, each with a connection of its own."""


class Dbt(Protocol):
    def compile(self, node_id: str, incremental: bool = False) -> str:
        """A model's SQL with its ephemeral parents inlined. Raises CompileError."""
