"""Compile nodes with dbt's own compiler, in memory."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from dbt_common.exceptions import DbtBaseException
from sqlparse.engine import grouping

from dbt_dex.backends.dbt_core import earlier, private
from dbt_dex.backends.dbt_core.connection import Connection
from dbt_dex.backends.dbt_core.fetched import (
    WRITES,
    ReadingAdapter,
    WatchedAdapter,
    reads,
    written_for,
)
from dbt_dex.backends.dbt_core.log import unlogged
from dbt_dex.core.errors import CompileError, JinjaWrites
from dbt_dex.core.lab import Place
from dbt_dex.core.warehouse import Checkout, DocsSite
from dbt_dex.project.graph import Graph
from dbt_dex.sql.leaves import unwritten
from dbt_dex.sql.parse import NotUnderstood


class DbtCompiler:
    """Compiles copies of nodes, so that dbt's manifest stays as it was."""

    def __init__(self, connection: Connection) -> None:
        # dbt lifts these limits for `build` and `compile`, but not for `parse`.
        vars(grouping).update(MAX_GROUPING_DEPTH=None, MAX_GROUPING_TOKENS=None)
        self.adapter = connection.adapter
        self._connection = connection
        self._fetched: dict[str, set[str]] = {}
        self._reads: dict[str, set[str]] = {}
        self._lock = threading.RLock()
        self._manifest = private_copy(self.adapter.get_macro_resolver())
        self._compiled: dict[tuple[str, bool], str] = {}
        self._places: Mapping[str, Mapping[str, Any]] = {}
        self._undeferred: dict[str, Any] = {}

    def defer(self, places: Mapping[str, Mapping[str, Any]]) -> None:
        if places == self._places:
            return
        self._places, self._compiled = places, {}
        self.manifest.nodes |= self._undeferred
        nodes = self.manifest.nodes = private_copy(self.manifest).nodes
        self._undeferred = {key: nodes[key] for key in places.keys() & nodes.keys()}
        for key in self._undeferred:
            nodes[key] = private.uncompiled(nodes[key])
            for name, value in places[key].items():
                setattr(nodes[key], name, value)

    def checkout(self, root: Path, scratch: Path) -> AbstractContextManager[Checkout] | None:
        return self._checkout(root, scratch)

    @contextmanager
    def _checkout(self, root: Path, scratch: Path) -> Iterator[Checkout]:
        today = earlier.surroundings(self.adapter.config, self.manifest)
        with earlier.parsed(self.adapter, root, scratch) as manifest:
            compiler, graph = type(self)(self._connection), earlier.graph_of(manifest)
            compiler.defer(self._places)
            for key in self._places.keys() & graph["nodes"].keys():
                graph["nodes"][key]["relation_name"] = self._places[key]["relation_name"]
            alike = today == earlier.surroundings(self.adapter.config, manifest)
            yield Checkout(graph, compiler, alike)

    @property
    def manifest(self) -> Any:
        return self._manifest

    def compile(self, node_id: str, incremental: bool = False) -> str:
        # dex's own models and tests measure as they compile, which here would never end.
        context = {"is_incremental": lambda: incremental, "dex_in_memory": True}
        if (node_id, incremental) not in self._compiled:
            node = self.compile_node(self.manifest.nodes[node_id], context)
            self._compiled[node_id, incremental] = str(node.compiled_code)
        return self._compiled[node_id, incremental]

    def variant(
        self, entry: Mapping[str, Any], places: Mapping[str, Place], incremental: bool = False
    ) -> str:
        return self._variant(entry, places, {"is_incremental": lambda: incremental})

    def as_built(
        self, entry: Mapping[str, Any], places: Mapping[str, Place], incremental: bool = False
    ) -> str:
        flags = private.get_flag_obj()
        flags.WHICH = "build"
        context = {"is_incremental": lambda: incremental, "flags": flags}
        return self._variant(entry, places, context)

    def _variant(
        self, entry: Mapping[str, Any], places: Mapping[str, Place], context: dict[str, Any]
    ) -> str:
        manifest = private_copy(self.manifest)
        manifest.sources = dict(manifest.sources)
        for key in [entry["unique_id"], *places]:
            if key in manifest.sources:
                manifest.sources[key] = _moved(manifest.sources[key], places[key])
                continue
            if key not in manifest.nodes:
                raise CompileError(f"dbt cannot compile it, since {key} is no model of the project")
            manifest.nodes[key] = private.uncompiled(manifest.nodes[key])
            for name, value in places.get(key, {}).items():
                setattr(manifest.nodes[key], name, value)
            if key in places and manifest.nodes[key].is_ephemeral_model:
                manifest.nodes[key].config.materialized = "table"
        node = manifest.nodes[entry["unique_id"]]
        is_edited = node.raw_code != entry["raw_code"]
        node.raw_code, node.depends_on.nodes = entry["raw_code"], entry["depends_on"]["nodes"]
        context["dex_in_memory"] = True
        with self._lock:
            if is_edited or self.reads(node.unique_id):
                self.adapter.cache.clear()  # which would not list a table made since it was filled
            return str(self.compile_node(node, context, manifest).compiled_code)

    def reads(self, node_id: str) -> set[str]:
        with suppress(CompileError):
            self.compile(node_id)
        return self._reads.get(node_id, set())

    @cached_property
    def _graph(self) -> Graph:
        return Graph({key: node.depends_on_nodes for key, node in self.manifest.nodes.items()})

    @cached_property
    def _macro_graph(self) -> Graph:
        return Graph({key: macro.depends_on.macros for key, macro in self.manifest.macros.items()})

    def _models_above(self, node_id: str) -> list[Any]:
        above = self._graph.ancestors(node_id)
        return [self.manifest.nodes[key] for key in above if key.startswith("model.")]

    def fetched(self, node_id: str) -> set[str]:
        self.compile(node_id)
        inlined = (n for n in self._models_above(node_id) if n.is_ephemeral_model)
        keys = [node_id, *(node.unique_id for node in inlined)]
        return set().union(*(self._fetched.get(key, ()) for key in keys))

    def inherits_fetched(self, node_id: str) -> bool:
        for node in self._models_above(node_id):
            try:
                sql = self.compile(node.unique_id)
            except CompileError:
                return True
            if self._fetched.get(node.unique_id) or re.search(r"(?i)\bpivot(_wider)?\b", sql):
                return True
        return False

    def _note_fetched(self, node: Any, read: set[str]) -> None:
        found = frozenset[str]()
        if read:
            with suppress(NotUnderstood):  # SQL that does not parse is neither quoted nor sent
                written = written_for(node, self.manifest, self.adapter.config, self._macro_graph)
                found = unwritten(node.compiled_code, self._connection.dialect, written)
        key = node.unique_id
        self._reads.setdefault(key, set()).update(read)
        if found and (
            "rows" in read or key not in self.manifest.nodes or self.inherits_fetched(key)
        ):
            self._fetched.setdefault(key, set()).update(found)
            self._connection.log.withhold(found)

    def manifest_rest(self) -> dict[str, Any]:
        return {"metadata": self.manifest.metadata.to_dict(), "macros": self._macros}

    @cached_property
    def _macros(self) -> dict[str, object]:
        return {key: macro.to_dict() for key, macro in self.manifest.macros.items()}

    def docs_site(self) -> DocsSite:
        writable, config = replace(self.manifest).writable_manifest(), self.adapter.config
        assets = (Path(config.project_root, name) for name in config.asset_paths)
        return DocsSite(
            index_html=Path(private.DOCS_INDEX_FILE_PATH).read_text("utf-8"),
            manifest=writable.to_dict(omit_none=False, context={"artifact": True}),
            assets=[folder for folder in assets if folder.is_dir()],
        )

    def compile_node(
        self,
        node: Any,
        context: dict[str, Any],
        manifest: Any = None,
        finish: Callable[[Any], None] = lambda node: None,
        command: str = "dbt compile",
    ) -> Any:
        """`finish` may edit each node's own SQL. `command` is the one that shows a failure."""

        def rendered(each: Any, adapter: WatchedAdapter) -> None:
            if node.resource_type != "unit_test":  # whose fixtures take their models' ids
                self._note_fetched(each, reads(adapter))
            finish(each)

        guarded = partial(ReadingAdapter, dialect=self._connection.dialect)
        wrap = guarded if "flags" in context else WatchedAdapter
        compiler = private.in_memory_compiler(self.adapter.config, wrap, rendered)
        try:
            with self._lock, unlogged():
                return compiler.compile_node(
                    private.uncompiled(node), manifest or self.manifest, context, write=False
                )
        except DbtBaseException as error:
            raise self._failure(error, command) from None

    def _failure(self, error: Exception, command: str) -> CompileError:
        if WRITES in str(error):
            return JinjaWrites(WRITES)
        # A model can query the warehouse while it compiles, so the text may quote a cell.
        return CompileError(f"dbt cannot compile it ({type(error).__name__}); `{command}` says why")


def _moved(source: Any, place: Place) -> Any:
    """Without the `meta` and `config` by which an adapter may read a file in its place."""
    config = replace(source.config, meta={}, _extra={})
    quoting = replace(source.quoting, database=None, schema=None, identifier=None)
    source = replace(source, meta={}, source_meta={}, config=config, quoting=quoting)
    source.database, source.schema = place["database"], place["schema"]
    source.identifier = place["alias"]
    return source


def private_copy(manifest: Any) -> Any:
    """Compiling a child also compiles its ephemeral parents in place, so those are copied."""
    nodes = {
        key: private.uncompiled(node) if getattr(node, "is_ephemeral_model", False) else node
        for key, node in manifest.nodes.items()
    }
    return replace(manifest, nodes=nodes, unit_tests=dict(manifest.unit_tests))
