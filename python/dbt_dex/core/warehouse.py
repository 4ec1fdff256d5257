"""What commands and macros need from a warehouse and from dbt. A backend implements it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from dbt_dex.core.lab import Laboratory, Place

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Traits = Mapping[str, Any]
"""What differs by warehouse. macros/warehouses/default.sql lists the entries."""


class Warehouse(Protocol):
    """The user's warehouse, behind the gate that admits only reads."""

    dialect: str | None
    """The name of the SQL dialect in sqlglot."""
    statement_timeout: float
    """Seconds after which a statement outside any `deadline` raises QueryError. 0 is never."""

    def query(self, sql: str) -> list[list[Any]]:
        """Run one read-only SELECT. Raises QueryError when it fails."""

    def spelled(self, select: str) -> str:
        """A SELECT as it is sent to this engine."""

    def describe(self, sql: str) -> dict[str, str]:
        """A query's column names and types, as the driver gives them. Raises QueryError."""

    def invented(self, sql: str) -> tuple[list[str], list[Sequence[Any]]]:
        """The names and rows of a query over invented rows. Raises QueryError or TimeoutError."""

    def withhold(self, texts: Iterable[str]) -> None:
        """Keep out of dbt's log every later statement that may hold one of these."""

    def unlogged(self) -> AbstractContextManager[None]:
        """Keeps this thread's statements out of dbt's log."""

    def deadline(self, seconds: float | None) -> AbstractContextManager[None]:
        """Cancel what this thread runs after so long, and raise TimeoutError."""

    def planned_rows(self, selects: list[str]) -> list[float | None]:
        """The planner's row count for each query, where the traits name a way to ask."""

    def meter(self, cap: float | None) -> dict[str, Any] | None:
        """Start the running totals of bytes, if dry runs price this warehouse's statements."""

    def computing_as(self, config: Mapping[str, object]) -> AbstractContextManager[None]:
        """This thread's statements run where this model's do, as by its `snowflake_warehouse`."""

    def each(self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        """Map `work` over `items` on dbt's threads, each with a connection of its own."""

    def scanning(self) -> AbstractContextManager[None]:
        """Wraps passes over whole tables, which an engine in this process need not cache."""

    def released(self) -> AbstractContextManager[None]:
        """Close every connection for a while, so that a child process may connect."""


class DocsSite(NamedTuple):
    """The files of dbt's own docs site."""

    index_html: str
    manifest: dict[str, Any]
    """All of manifest.json, uncompiled."""
    assets: list[Path]


class Compiler(Protocol):
    """dbt's rendering of a node's Jinja."""

    def compile(self, node_id: str, incremental: bool = False) -> str:
        """A model's SQL with its ephemeral parents inlined. Raises CompileError."""

    def variant(
        self, entry: Mapping[str, Any], places: Mapping[str, Place], incremental: bool = False
    ) -> str:
        """The SQL of a manifest's entry, where `ref` gives `places`. Raises CompileError."""

    def as_built(
        self, entry: Mapping[str, Any], places: Mapping[str, Place], incremental: bool = False
    ) -> str:
        """The same as `dbt build` would render it. Raises JinjaWrites, or another CompileError."""

    def reads(self, node_id: str) -> set[str]:
        """What a model's own Jinja asks the warehouse for: any of `catalog` and `rows`."""

    def fetched(self, node_id: str) -> set[str]:
        """The names and literals in a model's SQL that a macro may have read from the warehouse.

        It covers the compilations made so far. No output may hold one. Raises CompileError.
        """

    def inherits_fetched(self, node_id: str) -> bool:
        """Whether a model upstream may have named a column after a value."""

    def defer(self, places: Mapping[str, Mapping[str, Any]]) -> None:
        """From now on `ref` of these nodes gives this `database`, `schema` and `alias`."""

    def checkout(self, root: Path, scratch: Path) -> AbstractContextManager["Checkout"] | None:
        """Another checkout of the project on this connection, if that can be done in process."""

    def manifest_rest(self) -> dict[str, Any]:
        """The `metadata` and `macros` of manifest.json, which `graph` lacks."""

    def docs_site(self) -> DocsSite:
        """The parts of dbt's docs site that need no warehouse."""


class Checkout(NamedTuple):
    """The project at another commit, parsed in this process."""

    graph: dict[str, Any]
    compiler: Compiler
    alike: bool
    """Whether its macros and variables are the same as today's."""


class Access(NamedTuple):
    """What a connection gives."""

    warehouse: Warehouse
    compiler: Compiler
    laboratory: Laboratory


class Templating(NamedTuple):
    """What the package's macros need from dbt."""

    context: Mapping[str, Any]
    """The names that dbt gives a macro, such as `graph` and `target`."""
    select: Callable[[str], list[str]] | None = None
    """dbt's own selection of one term."""
    select_state: Callable[[str], list[str]] | None = None
    """Where there is no `select`: the nodes of a `state:` method, such as `modified`."""
    override: Callable[[str], Callable[..., Any] | None] = lambda name: None
    """The project's own version of a dispatched macro."""
    prefixes: Sequence[str] = ("default",)
    """The adapter's type, then those that it falls back on."""
    errors: tuple[type[Exception], ...] = ()
    """What the adapter raises when the warehouse refuses."""
