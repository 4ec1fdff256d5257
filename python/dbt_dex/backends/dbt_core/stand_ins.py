"""What lets dbt parse a project where there is no profile that works, and no secret.

dbt never sees the user's profile. It gets one of the same type, target, database and schema,
which has no address and no credential. An `env_var` that is unset and has no default gets a
made-up value while dbt parses, and is unset again when models compile.
"""

import dataclasses
import os
import pkgutil
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import yaml

from dbt_dex.backends.dbt_core import private
from dbt_dex.core.errors import DexError
from dbt_dex.core.workspace import Workspace
from dbt_dex.project.variables import made_up_values

_NAMES = {
    "database": ("database", "dbname", "project", "catalog"),
    "schema": ("schema", "dataset"),
    "warehouse": ("warehouse",),
    "role": ("role",),
}
"""The entries of a profile that are kept, since models are named or configured by them."""
_FILLER = {"port": 0, "database": "no_data", "schema": "no_data"}
_BY_TYPE: dict[str, dict[str, object]] = {
    "bigquery": {"method": "oauth"},
    "spark": {"method": "session", "host": "none"},
    "trino": {"method": "none", "host": "none", "port": 0, "user": "none"},
}
_BUILT_ON = {"redshift": "postgres", "databricks": "spark"}


class Profile(NamedTuple):
    """The contents of a profiles.yml, and a sentence on how its type was chosen."""

    name: str
    adapter: str
    contents: dict[str, object]
    note: str


def stand_in_profile(workspace: Workspace, folder: Path) -> Profile:
    """On DuckDB it names a file in `folder`, which is never made."""
    flags = dict(flag[2:].split("=", 1) for flag in workspace.dbt_flags)
    settings = yaml.safe_load((workspace.root / "dbt_project.yml").read_bytes())
    name = flags.get("profile") or _rendered(workspace, settings.get("profile")) or "default"
    target = workspace.target or "default"
    written = _output(Path(flags["profiles-dir"], "profiles.yml"), name, target)
    stated = _rendered(workspace, written.get("type"))
    kind = stated or _installed_adapter(name)
    if not (kind.isidentifier() and find_spec(f"dbt.adapters.{kind}")):
        raise DexError(
            f"The profile's type is {kind}, whose macros the project needs to compile. Install"
            f" dbt-{kind} beside dbt-dex. For the hook, list it under `additional_dependencies`."
        )
    credentials = private.load_plugin(kind)
    output: dict[str, object] = {"type": kind, "threads": 1}
    for field in dataclasses.fields(credentials) if dataclasses.is_dataclass(credentials) else ():
        if field.default is field.default_factory is dataclasses.MISSING:
            output[field.name] = _FILLER.get(field.name, "none")
    for key, spellings in _NAMES.items():
        given = next(filter(None, map(written.get, spellings)), None)
        if value := _rendered(workspace, given) or _FILLER.get(key):
            output[key] = value
    output |= _BY_TYPE.get(kind, {})
    if kind == "duckdb":  # whose database is named after its file
        stem = re.sub(r"\W", "_", Path(_rendered(workspace, written.get("path")) or "no_data").stem)
        output |= {"path": str(folder / f"{stem}.duckdb"), "database": stem}
    if kind == "spark":  # which has no database
        del output["database"]
    why = "as the profile says" if stated else "since no profile says, and its adapter is installed"
    contents: dict[str, object] = {name: {"target": target, "outputs": {target: output}}}
    return Profile(name, kind, contents, f"The SQL was read as {kind}'s, {why}.")


def _output(path: Path, name: str, target: str) -> Mapping[str, object]:
    """The target as it is written, or else the profile's first, or else nothing."""
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError, AttributeError, ValueError):
        outputs = yaml.safe_load(path.read_bytes())[name]["outputs"]
        return dict(outputs.get(target) or next(iter(outputs.values()), {}))
    return {}


def _rendered(workspace: Workspace, value: object) -> str:
    with suppress(DexError):
        return workspace.render(str(value or ""))
    return ""


def _installed_adapter(profile: str) -> str:
    """DuckDB's is often installed beside the warehouse's own, so it counts last."""
    folders = pkgutil.resolve_name("dbt.adapters").__path__
    found = {path.parent.name for each in folders for path in Path(each).glob("*/__version__.py")}
    found -= {_BUILT_ON.get(name) for name in found}
    names = sorted(found - {"duckdb"} or found)
    if len(names) != 1:
        raise DexError(
            "No profile says which warehouse the project is for, and the installed adapters are:"
            f" {', '.join(names) or 'none'}. Install just yours, or write a profiles.yml that holds"
            f" only `{profile}: {{outputs: {{default: {{type: <adapter>}}}}}}`."
        )
    return names[0]


@contextmanager
def made_up_variables(root: Path) -> Iterator[list[str]]:
    """Set those that the project in `root` or its packages require, and give their names."""
    values = made_up_values(_texts(root))
    unset = {name: value for name, value in values.items() if name not in os.environ}
    os.environ.update(unset)
    private.set_invocation_context(dict(os.environ))
    try:
        yield sorted(unset)
    finally:
        for name in unset:
            del os.environ[name]
        private.set_invocation_context(dict(os.environ))


def _texts(root: Path) -> Iterator[str]:
    seen = set()
    for folder, below, files in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in seen or "pyvenv.cfg" in files or "partial_parse.msgpack" in files:
            below.clear()
            continue
        seen.add(real)
        below[:] = [name for name in below if name[0] != "." and name != "node_modules"]
        for name in files:
            if name.endswith((".sql", ".yml", ".yaml")) and name != "profiles.yml":
                with suppress(OSError):
                    yield (real / name).read_text("utf-8", "replace")
