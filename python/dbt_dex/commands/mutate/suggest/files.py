"""The YAML file of one model's suggested tests. A checksum tells whether it has been edited."""

import hashlib
import re
from pathlib import Path
from typing import Any

import yaml

from dbt_dex.core.files import write_atomically

_HEADER = """\
# Suggested by dbt-dex from invented rows. The expected rows record what the model does today:
# check that they are what it should do. Once you edit this file, dbt-dex leaves it alone.
"""


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)


def _signed(body: str) -> str:
    return f"{_HEADER}# checksum: {hashlib.sha256(body.encode()).hexdigest()[:16]}\n{body}"


def earlier_tests(path: Path) -> list[dict[str, Any]] | None:
    """The tests in a file that is as it was written, or None if someone has edited it."""
    if not path.exists():
        return []
    text = path.read_text("utf-8", errors="replace")
    body = re.sub(r"(?s)\A.*?# checksum: \w+\n", "", text)
    return yaml.safe_load(body)["unit_tests"] if _signed(body) == text else None


def write_tests(path: Path, tests: list[dict[str, Any]]) -> None:
    options: Any = {"sort_keys": False, "default_flow_style": None, "allow_unicode": True}
    write_atomically(
        path, _signed(yaml.dump({"unit_tests": tests}, Dumper=_Dumper, width=100, **options))
    )
