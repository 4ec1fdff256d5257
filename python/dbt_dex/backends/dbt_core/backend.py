"""The backend that joins a running dbt-core: its project, its adapter and its macro context."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from dbt_common.exceptions import DbtRuntimeError

from dbt_dex.backends.dbt_core import private
from dbt_dex.backends.dbt_core.compiler import DbtCompiler
from dbt_dex.backends.dbt_core.connection import Connection
from dbt_dex.backends.dbt_core.earlier import graph_of
from dbt_dex.backends.dbt_core.invocation import dbt_flags
from dbt_dex.backends.dbt_core.lab import open_lab
from dbt_dex.core.errors import DexError
from dbt_dex.core.warehouse import Access, Templating, Traits
from dbt_dex.core.workspace import Defer, Workspace
from dbt_dex.project.manifest import Project


class DbtCore:
    """The backend for the dbt-core that runs in this process."""

    def __init__(self, adapter: Any) -> None:
        manifest, config = adapter.get_macro_resolver(), adapter.config
        self.project = Project(graph_of(manifest))
        any_macro = manifest.find_macro_by_name("run_query", config.project_name, None)
        context = private.generate_runtime_macro_context(any_macro, config, manifest, None)
        self._adapter, self._wrapper = adapter, context["adapter"]
        variables = config.vars.to_dict()
        own = variables.get(config.project_name)
        self.workspace = Workspace(
            root=Path(config.project_root),
            target=config.target_name,
            artifacts=Path(config.project_root, config.target_path),
            dbt_flags=dbt_flags(config),
            var_scopes=[variables, own if isinstance(own, dict) else {}, config.cli_vars],
            render=context["render"],
            secrets=_secrets(config.credentials),
            defer=_defer(config.args),
        )
        self.templating = Templating(
            context,
            select=_Selector(adapter),
            override=self._override,
            prefixes=private.macro_prefixes(self._wrapper),
            errors=(DbtRuntimeError,),
        )

    def connect(self, traits: Callable[[], Traits]) -> Access:
        connection = Connection(self._adapter, traits())
        compiler = DbtCompiler(connection)
        return Access(connection, compiler, partial(open_lab, connection, compiler))

    def _override(self, name: str) -> Any:
        with suppress(DbtRuntimeError):
            found = self._wrapper.dispatch(name, "dex")
            return found if found.macro.package_name != "dex" else None
        return None


def _defer(args: Any) -> Defer | None:
    state = getattr(args, "defer_state", None) or getattr(args, "state", None)
    asked = Defer(state and Path(state), bool(getattr(args, "favor_state", False)))
    return asked if getattr(args, "defer", False) else None


def _secrets(credentials: Any) -> list[str]:
    """The profile's secrets, but for plain words and public names, which any result may hold."""
    fields = {name: value for name, value in vars(credentials).items() if isinstance(value, str)}
    hidden = {name for name in fields if re.search("password|secret|token$|key$|phrase", name)}
    public = {value for name, value in fields.items() if name not in hidden}
    return [
        secret
        for secret in (fields[name] for name in hidden)
        if len(secret) >= 8 and not secret.isalpha() and secret not in public
    ]


class _Selector:
    """dbt's own node selection, for one term at a time."""

    def __init__(self, adapter: Any) -> None:
        self._adapter = adapter
        self._selector: Any = None

    def __call__(self, term: str) -> list[str]:
        config = self._adapter.config
        try:
            self._selector = self._selector or self._build()
            with private.task_contextvars(project_root=config.project_root):
                direct = self._select(private.parse_union([term], False))
        except DbtRuntimeError as error:
            raise DexError(f"dbt cannot read the selector `{term}`: {error.msg}") from None
        return sorted(direct)

    def _select(self, spec: Any) -> set[str]:
        """Criterion by criterion, since dbt's own walk warns of an empty match on stdout."""
        if not hasattr(spec, "components"):
            return set(self._selector.get_nodes_from_criteria(spec)[0])
        return set(spec.combined([self._select(part) for part in spec]))

    def _build(self) -> Any:
        manifest, config = self._adapter.get_macro_resolver(), self._adapter.config
        state = getattr(config.args, "state", None)
        previous = state and private.PreviousState(
            Path(state), Path(config.target_path), Path(config.project_root)
        )
        return private.NodeSelector(
            private.Linker().get_graph(manifest), manifest, previous or None
        )
