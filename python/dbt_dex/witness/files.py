"""The YAML file of one model's written tests. A checksum tells whether it has been edited."""

import hashlib
import re
from pathlib import Path

import yaml

from dbt_dex.core.files import write_atomically
from dbt_dex.project.manifest import Node, Project
from dbt_dex.witness.unit_tests import UnitTest

SUGGESTED = """\
# Suggested by dbt-dex from invented rows. The expected rows record what the model does today:
# check that they are what it should do. Once you edit this file, dbt-dex leaves it alone.
"""
DATA_TEST = """\
-- Suggested by dbt-dex. It records what holds of the model today: check that it should.
-- Once you edit this file, dbt-dex leaves it alone.
"""
HAZARDS = """\
# Written by dbt-dex from invented rows. Each test fails until the bug that it describes is fixed.
# Once you edit this file, dbt-dex leaves it alone.
"""


class _Dumper(yaml.SafeDumper):
    """Writes a text of several lines as a block, and repeats rows in place of aliases."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)


def path_for(folder: Path, node: Node, kind: str = "") -> Path:
    parts = ["dex", kind, node.id.split(".", 2)[2].replace(".", "_")]
    return folder / f"{'_'.join(filter(None, parts))}.yml"


def data_test_folder(root: Path, folder: Path) -> Path:
    """Beside the project's tests, where dbt would take a `.sql` file in `folder` for a model."""
    settings = yaml.safe_load((root / "dbt_project.yml").read_bytes())
    for models in settings.get("model-paths") or ["models"]:
        if folder.resolve().is_relative_to(top := (root / models).resolve()):
            tests = (settings.get("test-paths") or ["tests"])[0]
            return Path(root, tests, folder.resolve().relative_to(top))
    return folder / "data_tests"


def obstacle(path: Path, project: Project, node: Node) -> str | None:
    """Why a model's unit tests cannot be written to this file."""
    if earlier_tests(path) is None:
        return f"{path.name} has been edited, so it is left alone"
    macros = (project.manifest["macros"].get(key, {}) for key in project.macros_under(node))
    texts = (each.get("macro_sql", "") for each in macros)
    querying = (text for text in texts if re.search(r"\b(run_query|statement)\s*\(", text))
    if any("flags.WHICH" in text for text in [node.raw_code, *querying]):
        return "its Jinja depends on flags.WHICH, so a test could pass here and fail in a build"
    for place in path.resolve().parents:
        if (place / "dbt_project.yml").is_file():
            owner = yaml.safe_load((place / "dbt_project.yml").read_bytes())["name"]
            text = f"dbt reads a unit test of this model only in the package {node.package}"
            return None if owner == node.package else text
    return None


def signed(header: str, body: str, mark: str = "#") -> str:
    return f"{header}{mark} checksum: {hashlib.sha256(body.encode()).hexdigest()[:16]}\n{body}"


def unedited_body(path: Path) -> str | None:
    """What follows the checksum of a file that is as it was written. Empty if there is no file."""
    if not path.exists():
        return ""
    text = path.read_text("utf-8", errors="replace")
    parts = re.fullmatch(r"(?s)(.*?)(#|--) checksum: \w+\n(.*)", text)
    is_ours = parts and parts[1] in (SUGGESTED, DATA_TEST, HAZARDS)
    return parts[3] if parts and is_ours and signed(parts[1], parts[3], parts[2]) == text else None


def earlier_tests(path: Path) -> list[UnitTest] | None:
    """The tests in a file, or None if someone has edited it."""
    body = unedited_body(path)
    return None if body is None else yaml.safe_load(body)["unit_tests"] if body else []


def write_tests(path: Path, header: str, tests: list[UnitTest]) -> None:
    write_atomically(path, signed(header, as_yaml({"unit_tests": tests})))


def as_yaml(content: object) -> str:
    return yaml.dump(
        content,
        Dumper=_Dumper,
        width=1000,
        sort_keys=False,
        default_flow_style=None,
        allow_unicode=True,
    )
