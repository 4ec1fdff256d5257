"""What capabilities need from a warehouse. `dbt_dex.dbt` implements it."""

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
