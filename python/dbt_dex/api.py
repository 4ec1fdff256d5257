"""Run dbt-dex from Python, with the results that the CLI gives.

    report = dbt_dex.api.run("rows", project_dir="shop", select="orders")
    report.envelope["findings"], report.text, report.failure

dbt keeps global state, so run one command at a time in a process.
"""

import gc
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from dbt_dex.backends.artifacts import Artifacts, Flags
from dbt_dex.backends.protocol import Backend
from dbt_dex.core import memo
from dbt_dex.core.command import Command
from dbt_dex.core.dbt2 import Dbt2, find_dbt2
from dbt_dex.core.errors import DexError
from dbt_dex.core.kinds import refuse_unknown
from dbt_dex.core.records import Envelope, Finding
from dbt_dex.project.dbt2 import respell
from dbt_dex.project.manifest import Project
from dbt_dex.runner.commands import COMMANDS
from dbt_dex.runner.crashes import explained
from dbt_dex.runner.execute import Runner
from dbt_dex.runner.output import Incomplete, Interrupted, Report

__all__ = [
    "DexError",
    "Envelope",
    "Finding",
    "Incomplete",
    "Interrupted",
    "Report",
    "Session",
    "run",
]


def run(
    command: str,
    *,
    project_dir: str | Path | None = None,
    profiles_dir: str | Path | None = None,
    profile: str | None = None,
    target: str | None = None,
    vars: str | Mapping[str, object] | None = None,
    target_path: str | Path | None = None,
    state: str | Path | None = None,
    defer: bool | None = None,
    defer_state: str | Path | None = None,
    favor_state: bool | None = None,
    threads: int | None = None,
    partial_parse: bool | None = None,
    quiet: bool | None = None,
    from_source: bool = False,
    **options: object,
) -> Report:
    """`options` are the command's own, named as in an operation. Raises DexError for exit 2.

    With `from_source`, a command that reads manifest.json has dbt compile the project in memory
    instead, as its operation does. It then sees the edits since the last `dbt compile`.
    """
    refuse_unknown([command], COMMANDS, "command")
    declared = COMMANDS[command]
    if from_source and declared.reads == "manifest" and not options.get("against"):
        declared = replace(declared, reads="warehouse")
    options |= {"state": state} if "state" in declared.options else {}
    options = {name: str(v) if isinstance(v, Path) else v for name, v in options.items()}
    variables = json.dumps(dict(vars), default=str) if isinstance(vars, Mapping) else vars
    flags = Flags(project_dir, profiles_dir, profile, target, variables, target_path, state)
    flags = flags._replace(defer=defer, defer_state=defer_state, favor_state=favor_state)
    flags = flags._replace(threads=threads, partial_parse=partial_parse, quiet=quiet)
    with explained():
        read = declared.read_options(options)  # refuse a bad option before dbt's slow start
        with (
            _offline(flags)
            if read.get("no_data")
            else _backend(declared, flags, compiles_itself=bool(options.get("against"))) as backend
        ):
            return Runner(backend).execute(command, options)


class Session:
    """Several commands on one project. Each sees the files and the warehouse as they are then.

    Each has dbt parse what was edited, render all Jinja and list the catalog again. What is kept
    between them depends on a text alone (see `core.memo`), so no edit can be missed.
    """

    def __init__(self, **dbt_flags: object) -> None:
        self._flags = dbt_flags
        self._has_frozen = False

    def run(self, command: str, **options: object) -> Report:
        """As `run`, with the session's flags. No connection stays open afterwards."""
        call: Callable[..., Report] = run
        thresholds = gc.get_threshold()
        gc.set_threshold(200_000, 100, 50)  # each command ends with a whole collection
        try:
            return call(command, **(self._flags | options))
        finally:
            gc.set_threshold(*thresholds)
            memo.forget()
            gc.collect()
            if not self._has_frozen and "dbt.cli.main" in sys.modules:
                gc.freeze()  # later collections then skip the million objects of dbt's modules
                self._has_frozen = True

    def close(self) -> None:
        """Forget what was kept."""
        memo.forget(kept=0)
        if self._has_frozen:
            gc.unfreeze()
            self._has_frozen = False


def _offline(flags: Flags) -> AbstractContextManager[Backend]:
    workspace = Artifacts(flags, with_manifest=False).workspace
    if not (find_spec("dbt") and find_spec("dbt.cli")):
        raise DexError(
            "`no_data` compiles the project with dbt-core, which is not installed beside dbt-dex."
            " Install your warehouse's adapter there, such as dbt-duckdb."
        )
    from dbt_dex.backends.dbt_core.offline import start_offline

    return start_offline(workspace, flags.for_parsing())


@contextmanager
def _backend(command: Command, flags: Flags, compiles_itself: bool) -> Iterator[Backend]:
    files = Artifacts(flags, with_manifest=command.reads == "manifest" and not compiles_itself)
    if compiles_itself or command.reads == "warehouse":
        files.workspace = replace(files.workspace, dbt2=find_dbt2())
    if command.reads != "warehouse":
        yield files
        return
    workspace = files.workspace
    has_core = find_spec("dbt") and find_spec("dbt.cli")
    if workspace.dbt2:
        state = [f"--state={flags.state}"] if flags.state else []
        dbt = Dbt2(workspace.dbt2, workspace.root, workspace.dbt_flags + state)
        respell(manifest := dbt.parse())
        project = Project(manifest)
        if not (
            has_core and find_spec("dbt.adapters") and find_spec(f"dbt.adapters.{project.adapter}")
        ):
            raise DexError(
                f"On dbt 2, `{command.name}` queries through the 1.x adapter dbt-{project.adapter}."
                " Installing it beside dbt 2 would replace the `dbt` program, so give dbt-dex an"
                " environment of its own: `uv tool install ./dbt_packages/dex --with"
                f" dbt-{project.adapter}`."
            )
        from dbt_dex.backends.dbt2.start import start as start_on_dbt2

        with start_on_dbt2(dbt, project, workspace, flags.for_parsing()) as joined:
            yield joined
        return
    if not has_core:
        raise DexError(
            f"`{command.name}` connects through dbt-core, which is not installed beside dbt-dex."
            " Install your warehouse's adapter there, such as dbt-duckdb."
        )
    from dbt_dex.backends.dbt_core.start import start

    with start(workspace, flags.for_parsing()) as backend:
        yield backend
