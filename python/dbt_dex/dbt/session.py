"""Join a running dbt: its project, its adapter and its macro context."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from dbt.context.providers import generate_runtime_macro_context
from dbt.graph.cli import parse_union
from dbt.graph.selector import NodeSelector
from dbt_common.events.contextvars import task_contextvars
from dbt_common.exceptions import DbtRuntimeError

from dbt_dex import __version__
from dbt_dex.dbt.compiler import DbtCompiler
from dbt_dex.dbt.connection import Connection
from dbt_dex.errors import DexError, OverCap, QueryError
from dbt_dex.macros import Macro, Macros, sources
from dbt_dex.project.manifest import Project
from dbt_dex.run import Site, progress


def open_site(adapter: Any) -> Site:
    manifest, config = adapter.get_macro_resolver(), adapter.config
    if not manifest.flat_graph:
        manifest.build_flat_graph()
    any_macro = manifest.find_macro_by_name("run_query", config.project_name, None)
    context = generate_runtime_macro_context(any_macro, config, manifest, None)
    _require_same_version(context)

    dex = Macros(context, _progress=progress, _select_nodes=_Selector(adapter))
    dex.context["adapter"] = _Dispatcher(context["adapter"], dex)
    traits = dex._warehouse()
    connection = Connection(adapter, traits)
    vars(dex).update(_query=connection.query, _warehouse=lambda: traits)
    vars(dex).update(_attempt=_attempt, _planned_rows=connection.planned_rows)
    vars(dex).update(_listing=cache(dex._listing))
    compiler = DbtCompiler(connection)

    def open_lab(notes: list[str]) -> Any:
        from dbt_dex.dbt import lab

        return lab.open_lab(connection, compiler, notes)

    units = {key: test.to_dict(omit_none=False) for key, test in manifest.unit_tests.items()}
    return Site(
        root=Path(config.project_root),
        target=config.target_name,
        artifacts=Path(config.project_root, config.target_path),
        dbt_flags=dbt_flags(config),
        dex=dex,
        project=Project({**manifest.flat_graph, "unit_tests": units}),
        var_scopes=dex._var_scopes(),
        connection=connection,
        compiler=compiler,
        laboratory=open_lab,
        secrets=_secrets(config.credentials),
    )


def _attempt(action: Macro, argument: object) -> Any:
    try:
        return action(argument)
    except (QueryError, OverCap, DbtRuntimeError):
        return None


def dbt_flags(config: Any) -> list[str]:
    return [
        f"--profiles-dir={Path(config.args.profiles_dir).resolve()}",
        f"--profile={config.profile_name}",
        f"--target={config.target_name}",
        f"--vars={json.dumps(config.cli_vars, default=str)}",
    ]


def _require_same_version(context: dict[str, Any]) -> None:
    installed = context.get("dex", {}).get("_version")
    if installed and installed() != __version__:
        raise DexError(
            f"The dbt package dex is version {installed()} but the Python layer is {__version__}."
            " Bring them together with `dbt deps` and `pip install ./dbt_packages/dex`."
        )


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


class _Dispatcher:
    """dbt's `adapter`, with dispatch that prefers a project's override to our own macro."""

    def __init__(self, adapter: Any, dex: Macros) -> None:
        self._adapter, self._dex = adapter, dex
        self.dispatch = cache(self._dispatch)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)

    def _dispatch(self, name: str, namespace: str) -> Macro:
        try:
            found = self._adapter.dispatch(name, namespace)
        except DbtRuntimeError:
            found = None
        if found and found.macro.package_name != "dex":
            return found  # type: ignore[no-any-return]
        names = (f"{prefix}__{name}" for prefix in self._adapter._get_adapter_macro_prefixes())
        macro: Macro = getattr(self._dex, next(each for each in names if each in sources()))
        return macro


class _Selector:
    """dbt's own node selection, for one term at a time."""

    def __init__(self, adapter: Any) -> None:
        self._adapter = adapter
        self._selector: Any = None

    def __call__(self, term: str) -> list[str]:
        config = self._adapter.config
        try:
            self._selector = self._selector or self._build()
            with task_contextvars(project_root=config.project_root):
                direct = self._select(parse_union([term], False))
        except DbtRuntimeError as error:
            raise DexError(f"dbt cannot read the selector `{term}`: {error.msg}") from None
        return sorted(direct)

    def _select(self, spec: Any) -> set[str]:
        """Criterion by criterion, since dbt's own walk warns of an empty match on stdout."""
        if not hasattr(spec, "components"):
            return set(self._selector.get_nodes_from_criteria(spec)[0])
        return set(spec.combined([self._select(part) for part in spec]))

    def _build(self) -> Any:
        from dbt.compilation import Linker
        from dbt.contracts.state import PreviousState

        manifest, config = self._adapter.get_macro_resolver(), self._adapter.config
        state = getattr(config.args, "state", None)
        previous = state and PreviousState(
            Path(state), Path(config.target_path), Path(config.project_root)
        )
        return NodeSelector(Linker().get_graph(manifest), manifest, previous or None)
