"""A project read from its files alone, for the commands that neither connect nor import dbt."""

import os
from pathlib import Path
from typing import Any

import yaml
from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from dbt_dex.errors import DexError
from dbt_dex.macros import Macros
from dbt_dex.project.manifest import Project
from dbt_dex.run import Site


def static_site(root: Path, flags: dict[str, Any]) -> Site:
    settings = _mapping((root / "dbt_project.yml").read_bytes(), "dbt_project.yml")
    variables = settings.get("vars") or {}
    own = variables.get(settings.get("name"))
    given = _mapping(flags["vars"] or "{}", "--vars")
    return Site(
        root=root,
        target=flags["target"] or _default_target(root, flags, settings),
        dex=Macros(),
        project=Project({}),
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


def _default_target(root: Path, flags: dict[str, Any], settings: dict[str, Any]) -> str | None:
    """The profile's default target. A static command must also work with no profile at hand."""
    given = flags["profiles_dir"]
    for folder in [Path(given)] if given else [Path.cwd(), root, Path.home() / ".dbt"]:
        try:
            profiles = yaml.safe_load((folder / "profiles.yml").read_bytes())
            profile = profiles[flags["profile"] or _render(settings["profile"])]
            return _render(profile.get("target", "default"))
        except (OSError, LookupError, TypeError, yaml.YAMLError, TemplateError):
            continue
    return None
