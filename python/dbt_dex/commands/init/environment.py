"""The environment variables that a project reads, which the workflow takes from secrets.

They are found in the files, since the manifest lacks what a variable switches off.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dbt_dex.core.workspace import Workspace
from dbt_dex.project.author_files import package_folder
from dbt_dex.project.folders import FOLDERS, lenient_yaml
from dbt_dex.project.variables import made_up_values

_CALL = re.compile(
    r"""\benv_var\s*\(\s*(?:(?:var\s*=\s*)?[\\'"]+([^\\'"]+)[\\'"]+\s*(,?\s*\)|,))?"""
)
_SHELL_VARIABLE = re.compile(r"\$\{?([A-Z_][A-Z0-9_]*)\b")
_SECRET_NAME = re.compile(r"(?!GITHUB_|RUNNER_)[A-Z_][A-Z0-9_]*", re.IGNORECASE | re.ASCII)
_ALREADY_SET = {
    "CI",
    "HOME",
    "PATH",
    "PWD",
    "USER",
    "DO_NOT_TRACK",
    "DBT_PROFILES_DIR",
    "PR_NUMBER",
}
_USUAL_FOLDERS = FOLDERS | {"analysis-paths": "analyses", "docs-paths": "models"}
_SETTINGS_FILES = ("dbt_project", "packages", "dependencies", "selectors", "vars", "catalogs")
_SUFFIXES = (".sql", ".yml", ".yaml", ".md", ".jinja", ".jinja2", ".j2")


@dataclass
class EnvVariables:
    """The variables that the workflow passes on, and those that it cannot."""

    needed: set[str] = field(default_factory=set)
    """Read at least once without a default."""
    passed: set[str] = field(default_factory=set)
    not_passed: set[str] = field(default_factory=set)
    made_up: dict[str, str] = field(default_factory=dict)
    """What lets `dbt deps` read dbt_project.yml in a job that has no secrets."""

    def read(self, text: str, where: str) -> None:
        for name, ending in _CALL.findall(text):
            self.add(name or f"a name that {where} computes", is_needed=ending != ",")

    def add(self, name: str, is_needed: bool) -> None:
        if name in _ALREADY_SET:
            return
        if not _SECRET_NAME.fullmatch(name):
            self.not_passed.add(name)
            return
        self.passed.add(name)
        if is_needed:
            self.needed.add(name)


def find_variables(workspace: Workspace, profiles: Path, command: str | None) -> EnvVariables:
    """Those of the project, its packages, its own profile, and the user's shell `command`."""
    root, found = workspace.root, EnvVariables()
    packages = package_folder(root, "").glob("*/dbt_project.yml")
    for project in [root, *(each.parent for each in packages)]:
        for path in _files(project, workspace):
            found.read(path.read_text("utf-8", "replace"), path.name)
    every_profile = lenient_yaml(profiles / "profiles.yml")
    name = workspace.render(str(lenient_yaml(root / "dbt_project.yml").get("profile")))
    found.read(str(every_profile.get(name, every_profile)), "profiles.yml")
    for name in _SHELL_VARIABLE.findall(command or ""):
        found.add(name, is_needed=False)
    values = made_up_values([(root / "dbt_project.yml").read_text("utf-8", "replace")])
    found.made_up = {name: value for name, value in values.items() if name in found.needed}
    return found


def _files(project: Path, workspace: Workspace) -> Iterator[Path]:
    settings = lenient_yaml(project / "dbt_project.yml")
    paths = [project / f"{name}.yml" for name in _SETTINGS_FILES]
    for setting, usual in _USUAL_FOLDERS.items():
        given = settings.get(setting)
        for folder in given if isinstance(given, list) else [usual]:
            paths += (project / workspace.render(folder)).rglob("*")
    return (path for path in set(paths) if path.suffix in _SUFFIXES and path.is_file())
