"""The two sides of a change: a baseline from a folder or a git ref, and the project as it is."""

import json
import subprocess
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from dbt_dex.analysis.changes.inputs import record_inputs
from dbt_dex.core.child import run_dbt
from dbt_dex.core.dbt2 import Dbt2
from dbt_dex.core.errors import DexError
from dbt_dex.core.run import progress
from dbt_dex.core.warehouse import Warehouse
from dbt_dex.core.workspace import Workspace
from dbt_dex.profiler.calls import Waivers
from dbt_dex.project.artifacts import load_project
from dbt_dex.project.compiled import Compiled
from dbt_dex.project.files import seed_headers
from dbt_dex.project.manifest import Project


def state_folder(workspace: Workspace, state: str | None) -> Path:
    """As in dbt, a relative `state` is in the project, unless it exists in the working folder."""
    given = Path(state or workspace.root / ".dex" / "baseline")
    return given if given.exists() else workspace.root / given


@dataclass(frozen=True)
class Sides:
    workspace: Workspace
    compiled: Compiled
    waivers: Waivers
    warehouse: Warehouse | None

    def read(self, state: str | None, against: str | None) -> tuple[Project, Project]:
        """The baseline and the project, both compiled. A git ref wins over a folder."""
        both = self._from_git(against) if against else self._from_folder(state)
        # A source that only one catalog lists has not changed.
        old, new = ({k: v for k, v in p.catalog.items() if k.startswith("source.")} for p in both)
        both[0].catalog, both[1].catalog = new | old, old | new
        return both

    def _from_folder(self, state: str | None) -> tuple[Project, Project]:
        folder = state_folder(self.workspace, state)
        if folder.resolve() == self.workspace.artifacts.resolve():
            raise DexError("`state` is the project's own target path. Copy the baseline elsewhere.")
        remedy = "Run `dbt compile` and `dbt-dex snapshot` on the base branch, or pass `state`."
        return load_project(folder, remedy), self.compiled.project

    def _from_git(self, ref: str) -> tuple[Project, Project]:
        if not (self.workspace.dbt2 or (find_spec("dbt") and find_spec("dbt.cli"))):
            raise DexError(
                "`against` compiles the project with dbt, which is not installed beside dbt-dex."
                " Install dbt-core and your adapter in this Python environment, or use `state`."
            )
        root = self.workspace.root.resolve()
        top = Path(_git(root, "rev-parse", "--show-toplevel"))
        commit = _git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        released = self.warehouse.released() if self.warehouse else nullcontext()
        with tempfile.TemporaryDirectory(prefix="dex-") as name, released:
            tree = Path(name, "tree")
            _git(
                root, "-c", "core.hooksPath=/dev/null", "worktree", "add", "--detach", tree, commit
            )
            try:
                old = tree / root.relative_to(top.resolve())
                self._provide_packages(root, old, Path(name))
                before = self._compile(old, Path(name, "old"), ref)
                after = self._compile(root, Path(name, "new"), "the working tree")
            finally:
                _git(root, "worktree", "remove", "--force", tree)
        if not self.compiled.compiler:  # the CLI had no manifest to read `meta`'s waivers from
            self.waivers.read(after)
        return before, after

    def _provide_packages(self, root: Path, old: Path, scratch: Path) -> None:
        def declared(folder: Path) -> list[bytes]:
            paths = (folder / name for name in ("packages.yml", "dependencies.yml"))
            return [path.read_bytes() for path in paths if path.exists()]

        if declared(old) == declared(root) and (root / "dbt_packages").is_dir():
            if old.is_dir() and not (old / "dbt_packages").exists():
                (old / "dbt_packages").symlink_to(root / "dbt_packages")
        elif declared(old) and not self.workspace.dbt2:  # which installs them as it parses
            self._dbt("deps", old, scratch, "the baseline")

    def _compile(self, root: Path, target: Path, what: str) -> Project:
        progress(f"compiling {what}")
        if self.workspace.dbt2:
            manifest = Dbt2(self.workspace.dbt2, root, self.workspace.dbt_flags).compiled(what)
            target.mkdir()
            (target / "manifest.json").write_text(json.dumps(manifest), "utf-8")
        else:
            self._dbt("compile", root, target, what, f"--target-path={target}")
        project = load_project(target, "Check that `dbt compile` works.")
        project.seed_headers = seed_headers(project, root)
        record_inputs(project, root, self.workspace)
        return project

    def _dbt(self, command: str, root: Path, logs: Path, what: str, *more: str) -> None:
        flags = f"--project-dir={root}", f"--log-path={logs}", *more, *self.workspace.dbt_flags
        code, said = run_dbt(command, "--quiet", "--no-use-colors", *flags)
        if code:
            if "Database Error" in said or "Runtime Error" in said:  # its text can quote a cell
                said = f"Run `dbt {command}` there to see why."
            raise DexError(f"`dbt {command}` fails on {what}.\n{said.strip()}")


def _git(root: Path, *words: str | Path) -> str:
    try:
        done = subprocess.run(["git", "-C", root, *words], capture_output=True, text=True)
    except OSError:
        raise DexError("`against` needs git. Install it, or use `state`.") from None
    if done.returncode:
        raise DexError(
            f"git cannot give the baseline: {done.stderr.strip()}\nCheck that `against` names a"
            " fetched commit of this repository."
        )
    return done.stdout.strip()
