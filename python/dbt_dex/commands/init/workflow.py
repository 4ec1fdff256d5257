"""The GitHub Actions workflow that checks each pull request."""

import re
import shlex
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import yaml

from dbt_dex.core.origin import source_url

SECRET = "DBT_PROFILES_YML"
_COMMENT = '"$RUNNER_TEMP/comment.md"'


@dataclass(frozen=True)
class Workflow:
    """The workflow's file, and what it needs to know of the project."""

    top: Path
    root: Path
    profiles: Path
    adapter: str
    dbt_version: str
    has_package: bool
    budget: int | None = None

    @property
    def has_profile(self) -> bool:
        """Whether profiles.yml is in the repository."""
        return self.profiles.is_relative_to(self.top)

    @property
    def variables(self) -> list[str]:
        """The environment variables that the profile needs, which become secrets."""
        text = (self.profiles / "profiles.yml").read_text("utf-8", "replace")
        return sorted(set(re.findall(r"""env_var\(\s*['"]+(\w+)['"]+\s*\)""", text)))

    @property
    def source(self) -> str | None:
        """What pip installs dbt-dex from, if a runner can reach it."""
        url = source_url()
        remote = f"git+{url}" if url.startswith("https:") else None
        return "./dbt_packages/dex" if self.has_package else remote

    def text(self) -> str:
        inside = self.profiles if self.has_profile else self.root
        folder = (Path("${{ github.workspace }}") / inside.relative_to(self.top)).as_posix()
        env = {"DO_NOT_TRACK": "1", "DBT_PROFILES_DIR": folder}
        env |= {name: f"${{{{ secrets.{name} }}}}" for name in self.variables}
        profile = {
            "name": "Write the profile",
            "env": {"PROFILES": f"${{{{ secrets.{SECRET} }}}}"},
            "run": 'printenv PROFILES > "$DBT_PROFILES_DIR/profiles.yml"',
        }
        check = 'dbt-dex check --against "origin/$GITHUB_BASE_REF"'
        if self.budget is not None:
            check += f" --budget {self.budget}"
        steps: list[dict[str, Any]] = [
            {"uses": "actions/checkout@v4", "with": {"fetch-depth": 0}},
            {"uses": "actions/setup-python@v5", "with": {"python-version": "3.11"}},
            *([] if self.has_profile else [profile]),
            {"name": "Install", "run": " && ".join(self._install())},
            {"name": "Build", "run": "dbt build"},
            {
                "name": "Check the change",
                "if": "${{ !cancelled() }}",
                "run": f"{check} --format markdown --output {_COMMENT}",
            },
            {
                "name": "Comment",
                "if": "${{ !cancelled() && !github.event.pull_request.head.repo.fork }}",
                "env": {"GH_TOKEN": "${{ github.token }}", "PR": "${{ github.event.number }}"},
                "run": f'test ! -s {_COMMENT} || gh pr comment "$PR" --body-file {_COMMENT}'
                " --edit-last --create-if-none",
            },
        ]
        defaults = {"run": {"working-directory": self.root.relative_to(self.top).as_posix()}}
        job = {"runs-on": "ubuntu-latest", "defaults": defaults, "env": env, "steps": steps}
        permissions = {"contents": "read", "pull-requests": "write"}
        whole = {"name": "dbt-dex", "on": "pull_request", "permissions": permissions}
        return yaml.safe_dump(whole | {"jobs": {"check": job}}, sort_keys=False, width=200)

    def _install(self) -> list[str]:
        source, adapter = shlex.quote(self.source or "./dbt_packages/dex"), _pinned(self.adapter)
        if self.dbt_version.startswith("1."):
            return [f"pip install {_pinned('core')} {adapter}", "dbt deps", f"pip install {source}"]
        # dbt-core, which an adapter brings, would replace dbt 2's program.
        own = [f"pipx install {source}", f"pipx inject dbt-dex {_pinned('core')} {adapter}"]
        return ["pip install dbt", "dbt deps", *own]


def _pinned(name: str) -> str:
    try:
        return shlex.quote(f"dbt-{name}=={version(f'dbt-{name}')}")
    except PackageNotFoundError:
        return shlex.quote(f"dbt-{name}")
