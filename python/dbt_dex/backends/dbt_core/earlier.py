"""Parse another checkout of the project in this process, from the parse cache of this one."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dbt_common.exceptions import DbtBaseException

from dbt_dex.backends.dbt_core import private
from dbt_dex.backends.dbt_core.log import unlogged
from dbt_dex.core.errors import DexError


@contextmanager
def parsed(adapter: Any, root: Path, scratch: Path) -> Iterator[Any]:
    """Its manifest. Meanwhile the adapter has that checkout's settings and macros."""
    config, manifest = adapter.config, adapter.get_macro_resolver()
    header = adapter.connections.query_header
    with suppress(OSError):
        shutil.copy(Path(config.project_target_path, "partial_parse.msgpack"), scratch)
    try:
        try:
            with unlogged(), private.task_contextvars(project_root=str(root)):
                project = private.load_project(str(root), False, config, config.cli_vars)
                adapter.config = type(config).from_parts(project, config, config.args)
                adapter.config.target_path = str(scratch)
                earlier = private.ManifestLoader.get_full_manifest(adapter.config)
        except DbtBaseException as error:
            raise DexError(f"dbt cannot read the baseline.\n{error}") from None
        adapter.set_macro_resolver(earlier)
        yield earlier
    finally:
        adapter.config, adapter.connections.query_header = config, header
        adapter.set_macro_resolver(manifest)


def surroundings(config: Any, manifest: Any) -> object:
    """What any node's SQL may depend on, beside the node and those above it."""
    variables = {name: each.vars.to_dict() for name, each in config.load_dependencies().items()}
    return variables, config.dispatch, {key: m.macro_sql for key, m in manifest.macros.items()}


def graph_of(manifest: Any) -> dict[str, Any]:
    if not manifest.flat_graph:
        manifest.build_flat_graph()
    units = {key: test.to_dict(omit_none=False) for key, test in manifest.unit_tests.items()}
    nodes = {key: dict(raw) for key, raw in manifest.flat_graph["nodes"].items()}
    # A full parse keeps the tests of a disabled model among the nodes, and a partial one may not.
    nodes = {key: raw for key, raw in nodes.items() if raw["config"].get("enabled", True)}
    return {**manifest.flat_graph, "nodes": nodes, "unit_tests": units}
