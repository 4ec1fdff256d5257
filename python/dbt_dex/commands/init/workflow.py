"""The GitHub Actions workflow that checks each pull request. Its text is workflow.yml.jinja."""

import math
import shlex
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from os.path import relpath
from pathlib import Path

import yaml
from jinja2 import Environment, StrictUndefined

from dbt_dex.commands.init.environment import EnvVariables
from dbt_dex.core.git import is_tracked
from dbt_dex.core.origin import source_url
from dbt_dex.project.author_files import package_folder

SECRET = "DBT_PROFILES_YML"


@dataclass(frozen=True)
class Workflow:
    """The workflow's file, and what it needs to know of the project."""

    top: Path
    root: Path
    profiles: Path
    adapter: str
    dbt_version: str
    has_package: bool
    variables: EnvVariables
    fetch_manifest: str | None
    budget: int | None = None

    @property
    def has_profile(self) -> bool:
        """Whether a clone of the repository has profiles.yml."""
        link = self.profiles / "profiles.yml"
        paths = {link, link.resolve()}
        return all(path.is_relative_to(self.top) and is_tracked(self.top, path) for path in paths)

    @property
    def _package(self) -> str:
        return f"./{Path(relpath(package_folder(self.root, 'dex'), self.root)).as_posix()}"

    @property
    def source(self) -> str | None:
        """What pip installs dbt-dex from, if a runner can reach it."""
        url = source_url()
        remote = f"git+{url}" if url.startswith("https:") else None
        return self._package if self.has_package else remote

    def text(self) -> str:
        # GitHub's own expressions have Jinja's usual braces.
        environment = Environment(
            variable_start_string="<%=",
            variable_end_string="%>",
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            undefined=StrictUndefined,
        )
        environment.filters["text"] = _text
        template = Path(__file__).with_name("workflow.yml.jinja").read_text("utf-8")
        profiles = self.profiles if self.profiles.is_relative_to(self.top) else self.root
        return environment.from_string(template).render(
            workflow=self,
            project=self.root.relative_to(self.top).as_posix(),
            profiles=profiles.relative_to(self.top).as_posix(),
            source=self.source or self._package,
            pinned=f"{_pinned('core')} {_pinned(self.adapter)}",
            secret=SECRET,
        )


def _text(given: str, after: str = "") -> str:
    """One YAML string, in which GitHub finds no expression but those of `after`."""
    literal = after + given.replace("${{", "${{ '${{' }}")
    return yaml.safe_dump(literal, default_style='"', width=math.inf, allow_unicode=True).strip()


def _pinned(name: str) -> str:
    try:
        return shlex.quote(f"dbt-{name}=={version(f'dbt-{name}')}")
    except PackageNotFoundError:
        return shlex.quote(f"dbt-{name}")
