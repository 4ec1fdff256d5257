"""Start dbt for the CLI."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from dbt_common.exceptions import DbtBaseException

from dbt_dex.backends.dbt_core import private
from dbt_dex.backends.dbt_core.backend import DbtCore
from dbt_dex.backends.dbt_core.connection import disconnect
from dbt_dex.backends.dbt_core.invocation import parse_project
from dbt_dex.backends.dbt_core.reuse import reusing_texts
from dbt_dex.core.errors import DexError
from dbt_dex.core.workspace import Workspace


@contextmanager
def start(workspace: Workspace, more: list[str]) -> Iterator[DbtCore]:
    with (
        reusing_texts(),
        connected(parse_project(workspace.root, workspace.dbt_flags + more)) as adapter,
    ):
        backend = DbtCore(adapter)
        backend.workspace = replace(
            backend.workspace,
            artifacts=workspace.artifacts,
            defer=workspace.defer,
            quiet=workspace.quiet,
        )
        yield backend


@contextmanager
def connected(manifest: Any) -> Iterator[Any]:
    """The adapter of the project that was parsed last."""
    adapter = private.get_adapter_by_type(manifest.metadata.adapter_type)
    try:
        with adapter.connection_named("dex"):
            yield adapter
    except DbtBaseException as error:
        raise DexError(
            f"dbt failed with {type(error).__name__}. Check the target with `dbt debug`; the"
            " details are in dbt's log."
        ) from None
    finally:
        disconnect(adapter)  # for a caller that goes on
