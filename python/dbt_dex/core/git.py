"""Read a baseline from git. Nothing here writes to the user's repository."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dbt_dex.core.errors import DexError
from dbt_dex.core.temporary import temporary_folder

_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE")
_SET_FOR_HOOKS = (*_LOCATIONS, "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX")
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",  # a split index keeps half of itself in the repository
    "diff.autoRefreshIndex=true",
)


def outside_hooks() -> dict[str, str]:
    """The environment, less what points a hook's own git commands at the commit being made."""
    return {name: value for name, value in os.environ.items() if name not in _SET_FOR_HOOKS}


@dataclass(frozen=True)
class MergeBase:
    """The commit at which the working tree left a ref, held in an index of our own."""

    root: Path
    commit: str
    index: Path

    @property
    def top(self) -> Path:
        return Path(self.git("rev-parse", "--show-toplevel")).resolve()

    def git(self, *words: str) -> str:
        return _output(_git(self.root, *words, index=self.index))

    def export(self, folder: Path) -> None:
        """Write the whole repository's files, as they were, into `folder`."""
        words = "checkout-index", "--all", f"--prefix={folder.as_posix()}/"
        _output(_git(self.top, *words, index=self.index))


@contextmanager
def baseline(root: Path, ref: str) -> Iterator[MergeBase]:
    with temporary_folder() as folder:
        found = MergeBase(root, _merge_base(root, ref), Path(folder, "index"))
        found.git("read-tree", found.commit)
        yield found


def is_tracked(top: Path, path: Path) -> bool:
    """False too without git, or outside a repository."""
    try:
        return bool(_git(top, "--literal-pathspecs", "ls-files", "--", str(path)).stdout)
    except DexError:
        return False


def _merge_base(root: Path, ref: str) -> str:
    """What others have added to `ref` since the branch left it is not this change."""
    _output(_git(root, "rev-parse", "--show-toplevel"))
    if not (tip := _commit(root, ref)):
        raise DexError(f"git has no commit `{ref}` here. {_how_to_fetch(root, ref)}")
    # During a merge the working tree already holds the other side.
    heads = list(filter(None, (_commit(root, name) for name in ("HEAD", "MERGE_HEAD"))))
    if base := _git(root, "merge-base", tip, *heads).stdout.strip():
        return base
    # A shallow clone hides a commit's parents from `merge-base`, but the commit still names them.
    header = _git(root, "cat-file", "commit", "HEAD").stdout.partition("\n\n")[0]
    if f"parent {tip}" in header.splitlines():
        return tip
    if _output(_git(root, "rev-parse", "--is-shallow-repository")) == "true":
        raise DexError(
            f"This clone is too shallow to tell where the branch left `{ref}`. Run"
            " `git fetch --unshallow`, or check out with `fetch-depth: 0`."
        )
    raise DexError(f"This branch shares no commit with `{ref}`. Name the branch that it came from.")


def _commit(root: Path, ref: str) -> str:
    words = "rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}"
    return _git(root, *words).stdout.strip()


def _how_to_fetch(root: Path, ref: str) -> str:
    remotes = _output(_git(root, "remote")).split()
    first, _, branch = ref.partition("/")
    if first in remotes and branch:
        return f"Run `git fetch {first} {branch}:refs/remotes/{ref}`."
    remote = "origin" if "origin" in remotes or not remotes else remotes[0]
    if _commit(root, f"{remote}/{ref}"):
        return f"Use `{remote}/{ref}`, or run `git fetch {remote} {ref}:{ref}`."
    return f"Check the name, or run `git fetch {remote} {ref}:{ref}`."


def _git(root: Path, *words: str, index: Path | None = None) -> subprocess.CompletedProcess[str]:
    environment = outside_hooks() | _apart(root)
    if index:
        environment["GIT_INDEX_FILE"] = str(index)
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    command = ["git", "-C", str(root), *settings, *words]
    try:
        return subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", env=environment
        )
    except OSError:
        raise DexError("`against` needs git. Install it, or use `state`.") from None


def _apart(root: Path) -> dict[str, str]:
    """The pair of variables by which a repository that lies apart from its files is found."""
    places = {name: Path(os.environ[name]).resolve() for name in _LOCATIONS if name in os.environ}
    found = {name: str(place) for name, place in places.items() if place.is_dir()}
    is_pair = len(found) == len(_LOCATIONS)
    return found if is_pair and root.resolve().is_relative_to(found["GIT_WORK_TREE"]) else {}


def _output(done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode:
        raise DexError(
            f"git cannot give the baseline: {done.stderr.strip()}\n`against` needs the project to"
            " be in a git repository. Otherwise use `state`."
        )
    return done.stdout.strip()
