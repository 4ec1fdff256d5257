"""Start dbt for the CLI, without touching the user's artifacts."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_adapter_by_type
from dbt.cli.main import dbtRunner
from dbt_common.exceptions import DbtBaseException

from dbt_dex.backends.dbt_core.backend import DbtCore
from dbt_dex.core.errors import DexError
from dbt_dex.core.store import cache_folder
from dbt_dex.core.workspace import Workspace


def parse_project(root: Path, flags: list[str]) -> Any:
    """The manifest, from a `dbt parse` that keeps its cache in a target path of its own."""
    target = cache_folder(root) / ".dbt"
    if not target.exists():
        with suppress(OSError):  # dbt's own parse cache, if there is one, saves a full parse
            target.mkdir()
            shutil.copy(root / "target" / "partial_parse.msgpack", target)
    quiet = ["--log-level=none", f"--log-level-file={os.getenv('DBT_LOG_LEVEL_FILE', 'debug')}"]
    quiet += ["--no-write-json", "--no-send-anonymous-usage-stats"]
    paths = ["--project-dir", str(root), "--target-path", str(target.resolve())]
    parsed = dbtRunner().invoke(["parse", *quiet, *paths, *flags])
    if isinstance(parsed.exception, KeyboardInterrupt):
        raise parsed.exception
    if not parsed.success:
        raise DexError(f"dbt cannot read the project.\n{parsed.exception}")
    return parsed.result


@contextmanager
def start(workspace: Workspace, state: str | Path | None) -> Iterator[DbtCore]:
    flags = workspace.dbt_flags + ([f"--state={state}"] if state else [])
    adapter = get_adapter_by_type(parse_project(workspace.root, flags).metadata.adapter_type)
    try:
        with adapter.connection_named("dex"):
            backend = DbtCore(adapter)
            backend.workspace = replace(backend.workspace, artifacts=workspace.artifacts)
            yield backend
    except DbtBaseException as error:
        raise DexError(
            f"dbt failed with {type(error).__name__}. Check the target with `dbt debug`; the"
            " details are in dbt's log."
        ) from None
    finally:
        adapter.cleanup_connections()  # and DuckDB's file lock, for a caller that goes on
        getattr(adapter.connections, "close_all_connections", lambda: None)()
