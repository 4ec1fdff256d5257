"""A project read from its files alone, for the commands that neither connect nor import dbt."""

import os
from pathlib import Path
from typing import Any

import yaml
from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from dbt_dex.errors import DexError
from dbt_dex.macros import Macros
from dbt_dex.project.artifacts import load_project
from dbt_dex.project.manifest import Project
from dbt_dex.run import Site


def static_site(root: Path, flags: dict[str, Any], needs_manifest: bool) -> Site:
    settings = _mapping((root / "dbt_project.yml").read_bytes(), "dbt_project.yml")
    variables = settings.get("vars") or {}
    own = variables.get(settings.get("name"))
    given = _mapping(flags["vars"] or "{}", "--vars")
    artifacts = root / (flags["target_path"] or _render(settings.get("target-path") or "target"))
    project = load_project(artifacts, "Run `dbt compile` first.") if needs_manifest else Project({})
    passed = {name: flags[name] for name in ("profile", "target", "vars") if flags[name]}
    passed["profiles-dir"] = _profiles_folder(root, flags).resolve()
    return Site(
        root=root,
        target=flags["target"] or _default_target(root, flags, settings),
        artifacts=artifacts,
        dbt_flags=[f"--{name}={value}" for name, value in passed.items()],
        dex=Macros({"graph": project.manifest}),
        project=project,
        var_scopes=[variables, own if isinstance(own, dict) else {}, given],
    )


def _mapping(text: str | bytes, what: str) -> dict[str, Any]:
    try:
        value = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise DexError(f"{what} is not valid YAML. Fix it here:\n{error}") from None
    if not isinstance(value, dict):
        raise DexError(f"{what} must be a YAML mapping, such as {{name: value}}.")
    return value


def _render(text: str) -> str:
    return SandboxedEnvironment().from_string(text).render(env_var=os.environ.get)


def _profiles_folder(root: Path, flags: dict[str, Any]) -> Path:
    near = (folder for folder in (Path.cwd(), root) if (folder / "profiles.yml").exists())
    return Path(flags["profiles_dir"] or next(near, Path.home() / ".dbt"))


def _default_target(root: Path, flags: dict[str, Any], settings: dict[str, Any]) -> str | None:
    """The profile's default target. A static command must also work with no profile at hand."""
    try:
        profiles = yaml.safe_load((_profiles_folder(root, flags) / "profiles.yml").read_bytes())
        profile = profiles[flags["profile"] or _render(settings["profile"])]
        return _render(profile.get("target", "default"))
    except (OSError, LookupError, TypeError, yaml.YAMLError, TemplateError):
        return None
