"""What a build depends on and a manifest lacks: variables, the environment, and seeds' contents."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from dbt_dex.core.memo import remembered
from dbt_dex.core.workspace import Workspace
from dbt_dex.project.files import seed_text
from dbt_dex.project.manifest import Project
from dbt_dex.project.variables import Variables, names_read, value_digest


def record_inputs(project: Project, root: Path, workspace: Workspace) -> Variables:
    """Give the project the record that lies beside a baseline. It holds digests, never a value."""
    variables = Variables(root, _given_variables(project, workspace))
    texts = [macro["macro_sql"] for macro in project.manifest["macros"].values()]
    texts += [f"{node.raw.get('raw_code')} {node.config}" for node in project.nodes.values()]
    environment = {
        name: value_digest(os.environ.get(name.removeprefix("env_var ")))
        for name in set[str]().union(*map(names_read, texts))
        if name.startswith("env_var ") and "DBT_ENV_SECRET" not in name
    }
    packages = {node.package for node in project.nodes.values()}
    project.inputs = {
        "variables": {package: variables.digests(package) for package in packages},
        "environment": environment,
        "contents": {seed.id: _content(seed_text(seed, root)) for seed in project.of_kind("seed")},
    }
    return variables


def changed_inputs(before: Project, after: Project, package: str) -> set[str] | None:
    """The names whose values differ for a package's nodes. None if the baseline does not say."""
    if before.inputs is None or after.inputs is None:
        return None
    old, new = (side["variables"].get(package, {}) for side in (before.inputs, after.inputs))
    names = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
    was, now = before.inputs["environment"], after.inputs["environment"]
    return names | {name for name in was.keys() & now.keys() if was[name] != now[name]}


def _given_variables(project: Project, workspace: Workspace) -> dict[str, Any]:
    """The `--vars` of the dbt command that wrote the manifest, and then our own."""
    found: dict[str, Any] = {}
    with suppress(OSError, ValueError, LookupError, TypeError):
        results = json.loads((workspace.artifacts / "run_results.json").read_bytes())
        if results["metadata"]["invocation_id"] == project.manifest["metadata"]["invocation_id"]:
            found |= results["args"]["vars"]
    for flag in workspace.dbt_flags:
        if flag.startswith("--vars="):
            found |= yaml.safe_load(flag.removeprefix("--vars="))
    return found


def spoken(names: set[str]) -> str:
    kinds = {"var": "the var", "env_var": "the environment variable"}
    pairs = (name.split(" ", 1) for name in sorted(names))
    words = [
        "a variable whose name is computed" if name == "*" else f"{kinds[function]} `{name}`"
        for function, name in pairs
    ]
    return ", ".join(dict.fromkeys(words))


@remembered
def _content(text: str | None) -> str | None:
    return text and hashlib.sha256(text.replace("\r\n", "\n").strip("\n").encode()).hexdigest()[:16]
