"""A project read from its files alone, for the commands that neither connect nor import dbt."""

import os
from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import yaml
from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from dbt_dex.errors import DexError
from dbt_dex.macros import Macros
from dbt_dex.project.artifacts import load_project
from dbt_dex.project.manifest import Project
from dbt_dex.project.state import select_state
from dbt_dex.run import Site


def static_site(root: Path, flags: dict[str, Any], needs_manifest: bool) -> Site:
    settings = _mapping((root / "dbt_project.yml").read_bytes(), "dbt_project.yml")
    scopes = [*_project_vars(root, settings), _mapping(flags["vars"] or "{}", "--vars")]
    render = partial(_render, ChainMap(*reversed(scopes)))
    artifacts = root / (flags["target_path"] or render(settings.get("target-path") or "target"))
    project = load_project(artifacts, "Run `dbt compile` first.") if needs_manifest else Project({})
    passed = {name: flags[name] for name in ("profile", "target", "vars") if flags[name]}
    passed["profiles-dir"] = _profiles_folder(root, flags).resolve()

    @cache
    def select(selector: str) -> list[str]:
        if not flags.get("state"):
            raise DexError("A `state:` selector needs `--state`, the folder of a manifest.json.")
        folder, remedy = Path(flags["state"]), "Point `--state` at the artifacts of a dbt run."
        before = load_project(folder if folder.exists() else root / folder, remedy, compiled=False)
        return select_state(selector, before, project)

    return Site(
        root=root,
        target=flags["target"] or _default_target(root, flags, settings, render),
        artifacts=artifacts,
        dbt_flags=[f"--{name}={value}" for name, value in passed.items()],
        dex=Macros({"graph": project.manifest, "render": render}, _select_state=select),
        project=project,
        var_scopes=scopes,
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


def _profiles_folder(root: Path, flags: dict[str, Any]) -> Path:
    near = (folder for folder in (Path.cwd(), root) if (folder / "profiles.yml").exists())
    return Path(flags["profiles_dir"] or next(near, Path.home() / ".dbt"))


def _default_target(
    root: Path, flags: dict[str, Any], settings: dict[str, Any], render: Callable[[object], str]
) -> str | None:
    """The profile's default target. A static command must also work with no profile at hand."""
    try:
        profiles = yaml.safe_load((_profiles_folder(root, flags) / "profiles.yml").read_bytes())
        profile = profiles[flags["profile"] or render(settings["profile"])]
        return render(profile.get("target", "default"))
    except (OSError, LookupError, TypeError, AttributeError, yaml.YAMLError, DexError):
        return None
