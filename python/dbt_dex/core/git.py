"""Ask git about the project's history."""

import subprocess
from pathlib import Path

from dbt_dex.core.errors import DexError


def git(root: Path, *words: str | Path) -> str:
    command = ["git", "-C", str(root), *map(str, words)]
    try:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    except OSError:
        raise DexError("`against` needs git. Install it, or use `state`.") from None
    if done.returncode:
        raise DexError(
            f"git cannot give the baseline: {done.stderr.strip()}\nCheck that `against` names a"
            " fetched commit of this repository."
        )
    return done.stdout.strip()


def commit_of(root: Path, ref: str) -> str:
    return git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
