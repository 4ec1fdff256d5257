"""Baselines: saved by `snapshot`, or compiled from a git ref."""

import json
import subprocess
import tempfile
from contextlib import nullcontext
from pathlib import Path

from dbt_dex import store
from dbt_dex.commands.plan.inputs import Variables, given_variables, read_inputs
from dbt_dex.core.child import run_dbt
from dbt_dex.core.errors import DexError
from dbt_dex.core.phrases import plural
from dbt_dex.core.records import Result
from dbt_dex.core.run import Run, Site, progress
from dbt_dex.project.artifacts import INPUTS, SEED_HEADERS, load_project
from dbt_dex.project.compiled import compiled_project
from dbt_dex.project.files import seed_header
from dbt_dex.project.manifest import Project


def state_folder(site: Site, run: Run) -> Path:
    """As in dbt, a relative `state` is in the project, unless it exists in the working folder."""
    given = Path(run.options["state"] or site.root / ".dex" / "baseline")
    return given if given.exists() else site.root / given


def with_inputs(site: Site, project: Project, root: Path) -> Variables:
    """Record on the project what its manifest lacks."""
    variables = Variables(root, given_variables(project, site.artifacts, site.dbt_flags))
    project.inputs = read_inputs(project, root, variables)
    return variables


def snapshot(site: Site, run: Run) -> Result:
    project, folder = compiled_project(site), state_folder(site, run)
    if folder.resolve() == site.artifacts.resolve():
        raise DexError("dbt overwrites its target path, so give the baseline a folder of its own.")
    if (folder / "manifest.json").exists() and not (folder / SEED_HEADERS).exists():
        raise DexError(
            f"{folder} holds a manifest that `snapshot` did not write. Give `state` another"
            " folder, or delete that file."
        )
    store.cache_folder(site.root)
    with_inputs(site, project, site.root)
    catalog = site.artifacts / "catalog.json"
    texts = {
        SEED_HEADERS: json.dumps(_headers(project, site.root), sort_keys=True),
        INPUTS: json.dumps(project.inputs, sort_keys=True),
        "catalog.json": catalog.read_text("utf-8-sig") if catalog.exists() else "{}",
        "manifest.json": json.dumps(project.manifest, default=str),
    }
    store.write_together({folder / name: text for name, text in texts.items()})
    text = f"Saved {plural(len(project.of_kind('model')), 'model')} to {folder}."
    return Result({"state": str(folder)}, [{"text": text}])


def _headers(project: Project, root: Path) -> dict[str, list[str]]:
    seeds = project.of_kind("seed")
    return {seed.id: header for seed in seeds if (header := seed_header(project, seed, root))}


def compile_both(site: Site, ref: str) -> tuple[Project, Project]:
    """The project at `ref` and as it is now, compiled into a temporary folder."""
    root = site.root.resolve()
    top = Path(_git(root, "rev-parse", "--show-toplevel"))
    commit = _git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    with (
        tempfile.TemporaryDirectory(prefix="dex-") as name,
        site.connection.released() if site.connection else nullcontext(),
    ):
        tree = Path(name, "tree")
        _git(
            root, "-c", "core.hooksPath=/dev/null", "worktree", "add", "--detach", str(tree), commit
        )
        try:
            old = tree / root.relative_to(top.resolve())
            _provide_packages(site, root, old, Path(name))
            return _compile(site, old, Path(name, "old"), ref), _compile(
                site, root, Path(name, "new"), "the working tree"
            )
        finally:
            _git(root, "worktree", "remove", "--force", str(tree))


def _provide_packages(site: Site, root: Path, old: Path, scratch: Path) -> None:
    def declared(folder: Path) -> list[bytes]:
        paths = (folder / name for name in ("packages.yml", "dependencies.yml"))
        return [path.read_bytes() for path in paths if path.exists()]

    if declared(old) == declared(root) and (root / "dbt_packages").is_dir():
        if old.is_dir() and not (old / "dbt_packages").exists():
            (old / "dbt_packages").symlink_to(root / "dbt_packages")
    elif declared(old):
        _dbt(site, "deps", old, scratch, "the baseline")


def _compile(site: Site, root: Path, target: Path, what: str) -> Project:
    progress(f"compiling {what}")
    _dbt(site, "compile", root, target, what, f"--target-path={target}")
    project = load_project(target, "Check that `dbt compile` works.")
    project.seed_headers = _headers(project, root)
    with_inputs(site, project, root)
    return project


def _dbt(site: Site, command: str, root: Path, logs: Path, what: str, *more: str) -> None:
    places = f"--project-dir={root}", f"--log-path={logs}"
    code, said = run_dbt(command, "--quiet", "--no-use-colors", *places, *more, *site.dbt_flags)
    if code:
        if "Database Error" in said or "Runtime Error" in said:  # its text can quote a cell
            said = f"Run `dbt {command}` there to see why."
        raise DexError(f"`dbt {command}` fails on {what}.\n{said.strip()}")


def _git(root: Path, *words: str) -> str:
    try:
        done = subprocess.run(["git", "-C", str(root), *words], capture_output=True, text=True)
    except OSError:
        raise DexError("`against` needs git. Install it, or use `state`.") from None
    if done.returncode:
        raise DexError(
            f"git cannot give the baseline: {done.stderr.strip()}\nCheck that `against` names a"
            " fetched commit of this repository."
        )
    return done.stdout.strip()
