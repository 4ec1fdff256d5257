"""Read manifest.json and what lies beside it."""

import json
import re
from pathlib import Path
from typing import Any

from dbt_dex.core.errors import DexError
from dbt_dex.project.dbt2 import is_dbt_2, respell
from dbt_dex.project.manifest import Project

MANIFEST_VERSION = 12
MAX_BYTES = 2**30
SEED_HEADERS = "dex_seed_headers.json"
"""A manifest holds no seed's header, so `snapshot` saves them beside it."""
INPUTS = "dex_inputs.json"
"""Nor does it hold variables, or the kinds of a seed's values."""


def load_project(folder: Path, remedy: str, compiled: bool = True) -> Project:
    """The compiled project in `folder`. `remedy` tells how to make one."""
    path = folder if folder.suffix == ".json" else folder / "manifest.json"
    if not path.is_file():
        raise DexError(f"There is no manifest at {path}. {remedy}")
    manifest = _read(path, remedy)
    try:
        version = re.search(r"manifest/v(\d+)", manifest["metadata"]["dbt_schema_version"])
        if not version or int(version[1]) != MANIFEST_VERSION:
            raise DexError(
                f"{path} is not a manifest of version {MANIFEST_VERSION}, which dbt writes from 1.8"
                f" on. Upgrade the older of dbt and dbt-dex. {remedy}"
            )
        if is_dbt_2(manifest):
            respell(manifest)
        headers, inputs = (_optional(path.parent / name) for name in (SEED_HEADERS, INPUTS))
        project = Project(manifest, read_catalog(path.parent), headers, inputs or None)
        _ = inputs and [inputs[part].keys() for part in ("variables", "environment", "seeds")]
        models = [node for node in project.of_kind("model") if node.language == "sql"]
        _ = project.adapter, manifest["nodes"], manifest["macros"]
    except (LookupError, TypeError, AttributeError):
        raise DexError(f"{path} is not a whole dbt manifest. {remedy}") from None
    if compiled and models and not any(node.compiled_code for node in models):
        raise DexError(
            f"{path} holds no compiled SQL, as after `dbt parse` or `dbt run-operation`. {remedy}"
        )
    return project


def read_catalog(folder: Path) -> dict[str, dict[str, str]]:
    """Each node's column types, in order, from catalog.json if there is one."""
    path, catalog = folder / "catalog.json", _optional(folder / "catalog.json")
    try:
        return {
            node: {
                c["name"]: c["type"]
                for c in sorted(entry["columns"].values(), key=lambda c: c["index"])
            }
            for group in ("nodes", "sources")
            for node, entry in catalog.get(group, {}).items()
        }
    except (LookupError, TypeError, AttributeError):
        raise DexError(f"{path} is not a dbt catalog. Delete it or generate it again.") from None


def _optional(path: Path) -> Any:
    return _read(path, "Delete it or generate it again.") if path.is_file() else {}


def _read(path: Path, remedy: str) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DexError(f"{path} is larger than 1 GiB, the most that dbt-dex reads.")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise DexError(f"Cannot read {path}: {error.strerror}. {remedy}") from None
    except (ValueError, RecursionError):
        raise DexError(f"{path} is truncated or not JSON. {remedy}") from None
