"""Invoke dbt again on the same project, without touching the user's artifacts."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from dbt.cli.main import dbtRunner

from dbt_dex.core.errors import DexError
from dbt_dex.results.files import cache_folder


def dbt_flags(config: Any) -> list[str]:
    return [
        f"--profiles-dir={Path(config.args.profiles_dir).resolve()}",
        f"--profile={config.profile_name}",
        f"--target={config.target_name}",
        f"--vars={json.dumps(config.cli_vars, default=str)}",
    ]


def flags_as_given(config: Any) -> list[str]:
    """Naming a profile or target that was left to its default makes dbt drop its parse cache."""
    unnamed = tuple(f"--{key}=" for key in ("profile", "target") if not getattr(config.args, key))
    return [flag for flag in dbt_flags(config) if not flag.startswith(unnamed)]


def parse_project(root: Path, flags: list[str], cache: str = ".dbt") -> Any:
    """The manifest, from a `dbt parse` that keeps its cache in a target path of its own."""
    target = cache_folder(root) / cache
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
