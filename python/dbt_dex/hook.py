"""The pre-commit hook: `check --no-data` on each dbt project that the commit changes.

pre-commit sets unstaged edits aside, so the tracked files are what is being committed. The
hook's arguments are those of `check`.
"""

import os
import subprocess
import sys
from pathlib import Path

from dbt_dex.core.child import started
from dbt_dex.project.folders import folders, lenient_yaml, local_packages, parts_of


def main() -> None:
    if not (top := _git("rev-parse", "--show-toplevel").strip()):
        sys.exit("Error: The hook needs a git repository. Elsewhere, run `dbt-dex check`.")
    os.chdir(top)
    ref = os.getenv("PRE_COMMIT_FROM_REF") or "HEAD"
    tracked = _files("ls-files")
    is_first = not _git("rev-parse", "--quiet", "--verify", "HEAD")
    changed = tracked if is_first else _files("diff", "--name-only", "--no-renames", ref)
    roots = [root for root in _projects(tracked) if _within(changed, parts_of(root))]
    if not roots:
        print(f"No file of a dbt project differs from {ref}, so nothing was checked.")
    codes = [_check(root, ref) for root in roots]
    sys.exit(max(map(abs, codes), default=0))


def _projects(tracked: list[Path]) -> list[Path]:
    """A package that names no profile is checked as a part of the projects that install it."""
    roots = [path.parent for path in tracked if path.name == "dbt_project.yml"]
    roots = [root for root in roots if "dbt_packages" not in root.parts]
    packages = {package for root in roots for package in local_packages(root)}
    return [
        root
        for root in roots
        if root not in packages or "profile" in lenient_yaml(root / "dbt_project.yml")
    ]


def _check(root: Path, ref: str) -> int:
    words = ["check", "--no-data", "--quiet", f"--project-dir={root}"]
    if _git("ls-tree", ref, "--", str(root / "dbt_project.yml")):  # else this commit adds it
        words.append(f"--against={ref}")
    untracked = _within(_files("ls-files", "--others", "--exclude-standard"), parts_of(root))
    for path in _within(untracked, folders(root, "model-paths")):
        if path.suffix in (".sql", ".py"):
            words.append(f"--exclude=path:{path.relative_to(root).as_posix().replace(' ', '?')}")
    if root != Path():
        print(f"In {root}:")
    with started("dbt_dex.cli:main", *words, *sys.argv[1:]) as child:
        sys.stdout.writelines(child.stdout or [])
    if untracked:
        print(f"dbt also read files that this commit leaves out, such as {untracked[0]}.")
    sys.stdout.flush()
    return child.returncode


def _within(files: list[Path], parts: list[Path]) -> list[Path]:
    return [path for path in files if any(map(path.is_relative_to, parts))]


def _files(command: str, *words: str) -> list[Path]:
    return [Path(name) for name in _git(command, "-z", *words).split("\0") if name]


def _git(*words: str) -> str:
    """With the variables that git sets for a hook, which name the index being committed."""
    return os.fsdecode(subprocess.run(["git", *words], capture_output=True).stdout)
