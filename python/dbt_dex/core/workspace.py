"""Where a command runs, and the last check on all that it prints or stores there."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from dbt_dex.core.errors import DexError
from dbt_dex.core.records import may_show_range

CREDENTIALS = {
    "a private key": "-----BEGIN [A-Z ]*PRIVATE KEY",
    "a URL with a password": r'://[^/\s:@"]+:[^/\s@"]+@',
    "a cloud access key": "AKIA[0-9A-Z]{16}",
    "an access token": "gh[pousr]_[A-Za-z0-9]{36}|xox[abpr]-[0-9A-Za-z-]{20}|dapi[0-9a-f]{32}",
}


class Defer(NamedTuple):
    """dbt's `--defer`, with the flags that go with it."""

    state: Path | None
    favor_state: bool


@dataclass(frozen=True)
class Workspace:
    """The project's folder, target and variables."""

    root: Path
    target: str | None
    artifacts: Path
    """dbt's target path."""
    dbt_flags: list[str]
    """What another dbt process needs to find the same profile, target and variables."""
    var_scopes: list[dict[str, Any]]
    """The `vars` mappings, weakest first."""
    render: Callable[[str], str]
    """Renders the Jinja in a variable."""
    secrets: list[str] = field(default_factory=list, repr=False)
    defer: Defer | None = None
    quiet: bool = False
    dbt2: str | None = None
    """The program, where the project runs on dbt 2."""
    stand_ins: list[str] | None = None
    """Where dbt cannot connect: in sentences, what stands in for the profile and the secrets."""

    @property
    def repository(self) -> Path:
        """The top of the git repository, or else the project's folder."""
        root = self.root.resolve()
        return next((each for each in (root, *root.parents) if (each / ".git").exists()), root)

    def vet(self, result: Mapping[str, Any]) -> None:
        """Stop the command on a credential, or on a value where none may be. Nothing is masked."""
        for obj in result.get("data", result).get("objects", []):
            for column in obj["columns"]:
                if (column["min"], column["max"]) != (None, None) and not may_show_range(column):
                    what = f"a value of {obj['id']}.{column['name']}, which may show none"
                    raise _stopped(what, "Please report this as a bug in dbt-dex.")
        text = json.dumps(result)
        for kind in (kind for kind, pattern in CREDENTIALS.items() if re.search(pattern, text)):
            raise _stopped(kind, f"{_REMOVE}, or `exclude` that object.")
        self.refuse_secrets(result)

    def refuse_secrets(self, result: object) -> None:
        """The part of the last check that also holds for the project's own text."""
        text = json.dumps(result) if self.secrets else ""
        if any(json.dumps(secret)[1:-1] in text for secret in self.secrets):
            raise _stopped("a credential of your dbt profile", f"{_REMOVE}.")


_REMOVE = "Remove it from the name, description or waiver that holds it"


def _stopped(what: str, fix: str) -> DexError:
    return DexError(f"Stopped before any output: the result holds {what}. {fix}")
