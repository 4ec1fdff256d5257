"""The backend of `check --no-data`: dbt-core parses and compiles, and cannot connect."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn
from unittest.mock import patch

import yaml

from dbt_dex.backends.dbt_core import private
from dbt_dex.backends.dbt_core.backend import DbtCore
from dbt_dex.backends.dbt_core.compiler import DbtCompiler
from dbt_dex.backends.dbt_core.connection import Connection
from dbt_dex.backends.dbt_core.invocation import parse_project
from dbt_dex.backends.dbt_core.lab import open_lab
from dbt_dex.backends.dbt_core.stand_ins import made_up_variables, stand_in_profile
from dbt_dex.backends.dbt_core.start import connected
from dbt_dex.core.errors import CompileError, NeedsWarehouse, QueryError
from dbt_dex.core.files import write_atomically
from dbt_dex.core.phrases import some
from dbt_dex.core.warehouse import Access, Checkout, Traits
from dbt_dex.core.workspace import Workspace
from dbt_dex.results.files import cache_folder

_CACHE = ".dbt-no-data"
"""Apart from the usual one, since dbt drops a parse cache that another profile made."""
_ASKS = "its Jinja asks the warehouse"
_UNSET = re.compile(r"Env var required but not provided: '(\w+)'")


@contextmanager
def start_offline(workspace: Workspace, more: list[str]) -> Iterator[DbtCore]:
    folder = (cache_folder(workspace.root) / _CACHE).resolve()
    profile = stand_in_profile(workspace, folder)
    write_atomically(folder / "profiles.yml", yaml.safe_dump(profile.contents))
    flags = [*workspace.dbt_flags, *more, f"--profiles-dir={folder}", f"--profile={profile.name}"]
    manager = private.get_adapter_class_by_name(profile.adapter).ConnectionManager
    # BigQuery's adapter opens a connection in order to close it.
    with patch.multiple(manager, open=_refuse, close=lambda *_: None), ExitStack() as stack:
        with made_up_variables(workspace.root) as unset:
            manifest = parse_project(workspace.root, flags, _CACHE)
            backend = _Offline(stack.enter_context(connected(manifest)))
        notes = [profile.note]
        if unset:
            notes.append(f"To parse the project, values were made up for {some(unset, 3)}.")
        backend.workspace = replace(
            backend.workspace,
            artifacts=folder,
            defer=None,
            quiet=workspace.quiet,
            stand_ins=notes,
        )
        yield backend


def _refuse(*_: object) -> NoReturn:
    raise private.as_dbt_error(_ASKS)


class _Offline(DbtCore):
    """dbt-core, with a session that only compiles."""

    def connect(self, traits: Callable[[], Traits]) -> Access:
        connection = _NoConnection(self._adapter, traits())
        compiler = _OfflineCompiler(connection)
        return Access(connection, compiler, partial(open_lab, connection, compiler))


class _NoConnection(Connection):
    """A warehouse on which every statement fails."""

    def connect(self) -> NoReturn:
        raise QueryError("there is no connection")

    def meter(self, cap: float | None) -> None:
        return None


class _OfflineCompiler(DbtCompiler):
    """Gives no SQL that would be other SQL with a connection."""

    @contextmanager
    def _checkout(self, root: Path, scratch: Path) -> Iterator[Checkout]:
        with ExitStack() as stack:
            with made_up_variables(root):
                checkout = stack.enter_context(super()._checkout(root, scratch))
            yield checkout

    def _note_fetched(self, node: object, read: set[str]) -> None:
        if read:  # some adapters take a failure to connect for an empty schema
            _refuse()

    def _failure(self, error: Exception, command: str) -> CompileError:
        if unset := _UNSET.search(str(error)):
            return NeedsWarehouse(f"its Jinja reads {unset[1]}, which is not set")
        return NeedsWarehouse(_ASKS) if _ASKS in str(error) else super()._failure(error, command)
