"""Every use of dbt-core but `dbtRunner`, its exceptions and the public methods of its objects.

dbt loads this file in every command, so a name such as `private.Linker` is imported on first use.
"""

import os
import pkgutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import copy_context
from copy import deepcopy
from functools import cache
from typing import Any

INTERNALS = {
    "BaseAdapter": "dbt.adapters.base _available_",
    "BaseDatabaseWrapper": "dbt.context.providers _get_adapter_macro_prefixes",
    "BatchContext": "dbt.contracts.graph.nodes",
    "CompiledNode": "dbt.contracts.graph.nodes _pre_injected_sql extra_ctes extra_ctes_injected",
    "Compiler": "dbt.compilation compile_node _compile_code _create_node_context _write_node",
    "DependsOn": "dbt.artifacts.resources.v1.components",
    "DOCS_INDEX_FILE_PATH": "dbt.task.docs",
    "Hook": "dbt.artifacts.resources.v1.config",
    "Linker": "dbt.compilation add_test_edges get_graph",
    "MacroGenerator": "dbt.clients.jinja",
    "MacroFuzzEnvironment": "dbt_common.clients.jinja compile",
    "Manifest": "dbt.contracts.graph.manifest resolve_ref ref_lookup source_lookup",
    "ManifestLoader": "dbt.parser.manifest get_full_manifest",
    "ModelNode": "dbt.contracts.graph.nodes",
    "NodeConfig": "dbt.artifacts.resources _extra",
    "NodeSelector": "dbt.graph.selector get_nodes_from_criteria",
    "PreviousState": "dbt.contracts.state",
    "SQLQuery": "dbt.adapters.events.types",
    "SeedNode": "dbt.contracts.graph.nodes",
    "SingularTestNode": "dbt.contracts.graph.nodes",
    "SourceDefinition": "dbt.contracts.graph.nodes",
    "TestRunner": "dbt.task.test execute_unit_test",
    "UnitTestDefinition": "dbt.contracts.graph.nodes",
    "UnitTestManifestLoader": "dbt.parser.unit_tests load",
    "dbtPlugin": "dbt.plugins.manager",
    "fire_event": "dbt_common.events.functions",
    "generate_runtime_macro_context": "dbt.context.providers",
    "generate_runtime_model_context": "dbt.context.providers",
    "get_adapter_by_type": "dbt.adapters.factory",
    "get_adapter_class_by_name": "dbt.adapters.factory",
    "get_event_manager": "dbt_common.events.event_manager_client",
    "get_flag_obj": "dbt.flags",
    "get_flags": "dbt.flags",
    "get_invocation_id": "dbt_common.invocation",
    "load_plugin": "dbt.adapters.factory",
    "inject_ctes_into_sql": "dbt.compilation",
    "load_project": "dbt.config.runtime",
    "parse_union": "dbt.graph.cli",
    "set_invocation_context": "dbt_common.context",
    "task_contextvars": "dbt_common.events.contextvars",
}
"""Each name's module, and then the members of it that we rely on."""


@cache
def find(name: str) -> Any:
    from dbt_dex.core.errors import DexError

    module, *members = INTERNALS[name].split()
    try:
        found = pkgutil.resolve_name(f"{module}:{name}")
    except (ImportError, AttributeError):
        moved = [name]
    else:
        present = {*dir(found), *getattr(found, "__dataclass_fields__", ())}
        moved = [f"{name}.{member}" for member in members if member not in present]
    if moved:
        raise DexError(
            f"This version of dbt has no {', '.join(moved)} in {module}, which dbt-dex needs."
            " Upgrade dbt-dex, or install a version of dbt-core that it supports."
        )
    return found


def __getattr__(name: str) -> Any:
    if name not in INTERNALS:
        raise AttributeError(name)
    return find(name)


def plugin_class(methods: Mapping[str, Callable[..., object]]) -> type:
    """A dbt plugin that lets macros call these methods of any adapter."""

    def isolated(method: Callable[..., object]) -> Callable[..., object]:
        """What it sets for its thread, such as a meter, must not reach dbt's next node."""
        return lambda *given, **named: copy_context().run(method, *given, **named)

    def expose(adapter_class: Any) -> None:
        others = adapter_class._available_ - methods.keys()
        adapter_class._available_ = frozenset(
            others if os.getenv("DEX_NO_PLUGIN") else {*others, *methods}
        )
        for subclass in adapter_class.__subclasses__():
            expose(subclass)

    class Dex(find("dbtPlugin")):  # type: ignore[misc]
        """The plugin that dbt starts."""

        def initialize(self) -> None:
            with suppress(Exception):  # whatever changes in dbt, unrelated commands must still run
                for name, method in methods.items():
                    setattr(find("BaseAdapter"), name, isolated(method))
                expose(find("BaseAdapter"))

    return Dex


def as_dbt_error(message: str) -> Exception:
    from dbt_common.exceptions import DbtRuntimeError

    error: Exception = DbtRuntimeError(message)
    return error


def macro_prefixes(wrapper: Any) -> list[str]:
    return list(find("BaseDatabaseWrapper")._get_adapter_macro_prefixes(wrapper))


def uncompiled(node: Any) -> Any:
    node = deepcopy(node)
    if isinstance(node, find("CompiledNode")):  # which a seed is not
        node.compiled, node.compiled_code, node._pre_injected_sql = False, None, None
        node.extra_ctes, node.extra_ctes_injected = [], False
    return node


def bigquery_model_limits(connection: Any) -> tuple[float | None, str | None]:
    """The timeout and the reservation of the model that dbt-bigquery builds on a connection."""
    fields = vars(connection)
    return fields.get("_bq_model_timeout"), fields.get("_bq_model_reservation")


def batch_context(start: Any, end: Any) -> Any:
    return find("BatchContext")(f"{start:%Y%m%dT%H}", start, end)


def set_batch(node: Any, start: Any, end: Any) -> None:
    """As dbt does before each batch of a microbatch model."""
    node.batch = batch_context(start, end)
    node.config["__dbt_internal_microbatch_event_time_start"] = start
    node.config["__dbt_internal_microbatch_event_time_end"] = end


def in_memory_compiler(
    config: Any, wrap: Callable[[Any], Any], rendered: Callable[[Any, Any], None]
) -> Any:
    """`rendered` gets each node, ephemeral parents too, with the wrapped `adapter` of its Jinja."""

    class InMemory(find("Compiler")):  # type: ignore[misc]
        """A compiler that writes no file."""

        def _create_node_context(self, *args: Any) -> Any:
            context = super()._create_node_context(*args)
            self._adapter = context["adapter"] = wrap(context["adapter"])
            return context

        def _compile_code(self, *args: Any) -> Any:
            node = super()._compile_code(*args)
            rendered(node, self._adapter)
            return node

        def _write_node(self, node: Any, split_suffix: str | None = None) -> Any:
            return node  # dbt writes an ephemeral parent's SQL to target/ even with write=False

    return InMemory(config)


def redirect_refs(manifest: Any, redirects: Mapping[str, Mapping[str, Any]]) -> None:
    """`redirects` gives, by the id of the node that asks, what stands in for each id."""

    def redirected(asker: Any, *args: Any, **kwargs: Any) -> Any:
        found = resolve(manifest, asker, *args, **kwargs)
        return redirects.get(asker.unique_id, {}).get(getattr(found, "unique_id", ""), found)

    resolve, manifest.resolve_ref = find("Manifest").resolve_ref, redirected


def adopt(manifest: Any, nodes: Any, sources: Any, unit_tests: Any) -> None:
    """Give a manifest nodes that dbt-core has not parsed."""
    find("Manifest")
    manifest.nodes, manifest.sources, manifest.unit_tests = nodes, sources, unit_tests
    manifest.ref_lookup.populate(manifest)
    manifest.source_lookup.populate(manifest)


def patch_build(edit: Callable[[Any], None]) -> None:
    """For the rest of this process, `edit` each compiled node, and let no failing test skip any."""
    render = find("Compiler")._compile_code

    def finished(*args: Any, **kwargs: Any) -> Any:
        node = render(*args, **kwargs)
        edit(node)
        return node

    find("Compiler")._compile_code = finished
    find("Linker").add_test_edges = lambda *_: None


class _Unless:
    """One of dbt's event filters, which also drops what a muted thread logs."""

    def __init__(self, silent: Callable[[], bool], accepts: Callable[[Any], bool]) -> None:
        self._silent, self._accepts = silent, accepts

    def __call__(self, event: Any) -> bool:
        return not self._silent() and self._accepts(event)


def mute_loggers(silent: Callable[[], bool]) -> None:
    """Make each of dbt's loggers drop the events that come while `silent` holds."""
    for logger in find("get_event_manager")().loggers:
        if not isinstance(logger.filter, _Unless):
            logger.filter = _Unless(silent, logger.filter)
