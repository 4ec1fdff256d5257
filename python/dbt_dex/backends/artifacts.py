"""The backend that reads a project from its files alone. It neither connects nor imports dbt."""

import os
from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from dbt_dex.core.errors import DexError
from dbt_dex.core.kinds import COUNT
from dbt_dex.core.warehouse import Templating, Traits
from dbt_dex.core.workspace import Defer, Workspace
from dbt_dex.project.artifacts import load_project
from dbt_dex.project.manifest import Project
from dbt_dex.project.state import select_state


class Flags(NamedTuple):
    """dbt's own flags."""

    project_dir: str | Path | None
    profiles_dir: str | Path | None
    profile: str | None
    target: str | None
    vars: str | None
    target_path: str | Path | None
    state: str | Path | None
    defer: bool | None = None
    defer_state: str | Path | None = None
    favor_state: bool | None = None
    threads: int | str | None = None
    partial_parse: bool | None = None
    quiet: bool | None = None

    def for_parsing(self) -> list[str]:
        """What only the dbt that connects is told."""
        words = [f"--state={self.state}"] if self.state else []
        if self.threads is not None:
            words.append(f"--threads={COUNT.read(self.threads, '`--threads`')}")
        return [*words, "--no-partial-parse"] if self.partial_parse is False else words


class Artifacts:
    """The backend for a manifest.json on disk."""

    def __init__(self, flags: Flags, with_manifest: bool) -> None:
        root, self._state = _project_root(flags.project_dir), flags.state
        settings = _mapping((root / "dbt_project.yml").read_bytes(), "dbt_project.yml")
        scopes = [*_project_vars(root, settings), _mapping(flags.vars or "{}", "--vars")]
        render = partial(_render, ChainMap(*reversed(scopes)))
        folder = root / (flags.target_path or render(settings.get("target-path") or "target"))
        passed = {name: getattr(flags, name) for name in ("profile", "target", "vars")}
        passed["profiles-dir"] = _profiles_folder(root, flags).resolve()
        words = [f"--{name}={value}" for name, value in passed.items() if value]
        target = flags.target or _default_target(root, flags, settings, render)
        state = flags.defer_state or flags.state
        defer = (
            Defer(Path(state) if state else None, bool(flags.favor_state)) if flags.defer else None
        )
        self.workspace = Workspace(
            root, target, folder, words, scopes, render, [], defer, bool(flags.quiet)
        )
        remedy = "Run `dbt compile` first."
        self.project = load_project(folder, remedy) if with_manifest else Project({})
        context = {"graph": self.project.manifest}
        self.templating = Templating(context, select_state=cache(self._select_state))

    def connect(self, traits: Callable[[], Traits]) -> None:
        return None

    def _select_state(self, selector: str) -> list[str]:
        if not self._state:
            raise DexError("A `state:` selector needs `--state`, the folder of a manifest.json.")
        folder, remedy = Path(self._state), "Point `--state` at the artifacts of a dbt run."
        folder = folder if folder.exists() else self.workspace.root / folder
        return select_state(selector, load_project(folder, remedy, compiled=False), self.project)


def _project_root(given: str | Path | None) -> Path:
    folders = [Path(given).resolve()] if given else [Path.cwd(), *Path.cwd().parents]
    for folder in folders:
        if (folder / "dbt_project.yml").is_file():
            return folder
    raise DexError(
        f"There is no dbt_project.yml in {folders[0]}. Run dbt-dex inside a dbt project, or"
        " point --project-dir at one."
    )


def _project_vars(root: Path, settings: dict[str, Any]) -> list[dict[str, Any]]:
    """The global variables, then the project's own. From dbt 1.12 on they may be in vars.yml."""
    variables, apart = settings.get("vars"), root / "vars.yml"
    if not variables and apart.is_file():
        variables = _mapping(apart.read_bytes(), apart.name, empty={}).get("vars")
    if not isinstance(variables := variables or {}, dict):
        raise DexError("The project's `vars` must be a YAML mapping, such as {name: value}.")
    own = variables.get(str(settings.get("name")))
    return [variables, own if isinstance(own, dict) else {}]


def _mapping(text: str | bytes, what: str, empty: object = None) -> dict[str, Any]:
    try:
        value = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise DexError(f"{what} is not valid YAML. Fix it here:\n{error}") from None
    if not isinstance(value := empty if value is None else value, dict):
        raise DexError(f"{what} must be a YAML mapping, such as {{name: value}}.")
    return value


def _render(variables: Mapping[str, Any], text: object) -> str:
    """A setting's Jinja, with what dbt offers there."""

    def lookup(values: Mapping[str, Any], name: str, default: object = None) -> object:
        return values.get(name, StrictUndefined(name=name) if default is None else default)

    environment = SandboxedEnvironment(undefined=StrictUndefined)
    environment.filters |= dict.fromkeys(("as_text", "as_bool", "as_number", "as_native"), str)
    context = {"env_var": partial(lookup, os.environ), "var": partial(lookup, variables)}
    try:
        return environment.from_string(str(text)).render(context)
    except (TemplateError, TypeError) as error:
        raise DexError(
            f"Cannot render `{text}`: {error}. Set what is missing, or give a plain value."
        ) from None


def _profiles_folder(root: Path, flags: Flags) -> Path:
    near = (folder for folder in (Path.cwd(), root) if (folder / "profiles.yml").exists())
    return Path(flags.profiles_dir or next(near, Path.home() / ".dbt"))


def _default_target(
    root: Path, flags: Flags, settings: dict[str, Any], render: Callable[[object], str]
) -> str | None:
    """The profile's default target. A static command must also work with no profile at hand."""
    try:
        profiles = yaml.safe_load((_profiles_folder(root, flags) / "profiles.yml").read_bytes())
        profile = profiles[flags.profile or render(settings["profile"])]
        return render(profile.get("target", "default"))
    except (OSError, LookupError, TypeError, AttributeError, yaml.YAMLError, DexError):
        return None
