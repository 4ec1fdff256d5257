"""Which files of a repository belong to which dbt project, without asking dbt."""

import os
from pathlib import Path

import yaml

DECLARING = ("packages.yml", "dependencies.yml")
LOCK = "package-lock.yml"
FOLDERS = {
    "model-paths": "models",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "macro-paths": "macros",
    "test-paths": "tests",
    "function-paths": "functions",
}
_BESIDE = ("dbt_project.yml", "vars.yml", *DECLARING, LOCK)


def parts_of(root: Path) -> list[Path]:
    """The files and folders that dbt builds a project from, its local packages' too."""
    return [
        part
        for each in (root, *local_packages(root))
        for part in (*(each / name for name in _BESIDE), *folders(each, *FOLDERS))
    ]


def folders(root: Path, *keys: str) -> list[Path]:
    """Those that dbt_project.yml lists under keys such as `model-paths`."""
    settings = lenient_yaml(root / "dbt_project.yml")
    found = []
    for key in keys:
        given = settings.get(key)
        found += given if isinstance(given, list) else [FOLDERS[key]]
    return [Path(os.path.normpath(root / str(name))) for name in found]


def local_packages(root: Path) -> list[Path]:
    entries = package_entries(root, (*DECLARING, LOCK))
    paths = (each["local"] for each in entries if isinstance(each, dict) and "local" in each)
    return [Path(os.path.normpath(root / str(path))) for path in paths]


def package_entries(root: Path, files: tuple[str, ...]) -> list[object]:
    lists = (lenient_yaml(root / name).get("packages") for name in files)
    return [entry for each in lists if isinstance(each, list) for entry in each]


def lenient_yaml(path: Path) -> dict[str, object]:
    """dbt reports a file that is broken, when it comes to read it."""
    try:
        found = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError):
        return {}
    return found if isinstance(found, dict) else {}
