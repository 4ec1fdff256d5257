"""What capabilities need from a warehouse and from dbt. `dbt_dex.dbt` implements both."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Warehouse(Protocol):
    dialect: str | None
    """The name of the SQL dialect in sqlglot."""

    def query(self, sql: str, parts: Sequence[str] = ()) -> list[list[Any]]:
        """Run one read-only SELECT. Raises QueryError when it fails.

        `parts` are recurring statements that hold all of `sql`, and pass the gate in its place.
        """

    def meter(self, cap: float | None) -> dict[str, Any] | None:
        """Start the running totals of bytes, if dry runs price this warehouse's statements."""

    def each(self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        """Map `work` over `items` on dbt's threads, each with a connection of its own."""

    def scanning(self) -> AbstractContextManager[None]:
        """Wraps passes over whole tables, which an engine in this process need not cache."""

    def released(self) -> AbstractContextManager[None]:
        """Close every connection for a while, so that a child process may connect."""


class DocsSite(NamedTuple):
    index_html: str
    manifest: dict[str, Any]
    """All of manifest.json, uncompiled."""
    assets: list[Path]


class Dbt(Protocol):
    def compile(self, node_id: str, incremental: bool = False) -> str:
        """A model's SQL with its ephemeral parents inlined. Raises CompileError."""

    def fetched(self, node_id: str) -> set[str]:
        """The names and literals in a model's SQL that a macro may have read from the warehouse.

        It covers the compilations made so far. No output may hold one. Raises CompileError.
        """

    def inherits_fetched(self, node_id: str) -> bool:
        """Whether a model upstream may have named a column after a value."""

    def manifest_rest(self) -> dict[str, Any]:
        """The `metadata` and `macros` of manifest.json, which `graph` lacks."""

    def docs_site(self) -> DocsSite:
        """The parts of dbt's docs site that need no warehouse."""
