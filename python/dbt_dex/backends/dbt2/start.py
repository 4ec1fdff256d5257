"""Open the user's profile with dbt-core, on a stub project that holds none of the user's nodes."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import yaml

from dbt_dex.backends.dbt2.lab import open_lab
from dbt_dex.backends.dbt2.mirror import Dbt2Compiler
from dbt_dex.backends.dbt_core.backend import DbtCore
from dbt_dex.backends.dbt_core.connection import Connection
from dbt_dex.backends.dbt_core.invocation import parse_project
from dbt_dex.backends.dbt_core.start import connected
from dbt_dex.core.dbt2 import Dbt2
from dbt_dex.core.errors import DexError
from dbt_dex.core.files import write_together
from dbt_dex.core.warehouse import Access, Traits
from dbt_dex.core.workspace import Workspace
from dbt_dex.project.macro_calls import MacroCalls
from dbt_dex.project.manifest import Project
from dbt_dex.results.files import cache_folder


class Dbt2Backend:
    """dbt 2's manifest, with dbt-core's adapter for queries."""

    def __init__(self, dbt: Dbt2, project: Project, workspace: Workspace, adapter: Any) -> None:
        stub = DbtCore(adapter)
        self._dbt, self._adapter, self.project = dbt, adapter, project
        found = {name: getattr(stub.workspace, name) for name in ("target", "render", "secrets")}
        self.workspace = replace(workspace, **found)
        context = {**stub.templating.context, "graph": project.manifest}
        self.templating = stub.templating._replace(context=context, select=cache(dbt.select))

    def connect(self, traits: Callable[[], Traits]) -> Access:
        connection = Connection(self._adapter, traits())
        compiler = Dbt2Compiler(connection, self._dbt, self.project)
        if self.project.adapter == "duckdb":  # whose file admits dbt 2 only until we open it
            _ = compiler.manifest
        return Access(connection, compiler, partial(open_lab, connection, compiler))


@contextmanager
def start(
    dbt: Dbt2, project: Project, workspace: Workspace, more: list[str]
) -> Iterator[Dbt2Backend]:
    logs = workspace.root / os.getenv("DBT_LOG_PATH", "logs")
    stub = _write_stub(project, workspace)
    try:
        parsed = parse_project(stub, [*workspace.dbt_flags, *more, f"--log-path={logs}"])
    except DexError as error:
        reason = str(error).partition("\n")[2]
        raise DexError(
            f"dbt-dex queries through dbt-{project.adapter} 1.x, which cannot use this profile."
            f" Add a target that it accepts, and pass `--target`.\n{reason}"
        ) from None
    with connected(parsed) as adapter:
        yield Dbt2Backend(dbt, project, workspace, adapter)


def _write_stub(project: Project, workspace: Workspace) -> Path:
    """It has the project's name, variables and quoting, and its overrides of dex's macros."""
    folder, metadata = cache_folder(workspace.root) / ".stub", project.manifest["metadata"]
    given = yaml.safe_load((workspace.root / "dbt_project.yml").read_bytes())
    quoting = metadata.get("quoting") or {}
    settings = {
        "name": metadata["project_name"],
        "profile": given.get("profile"),
        "vars": workspace.var_scopes[0],
        "quoting": {
            k: v for k in ("database", "schema", "identifier") if (v := quoting.get(k)) is not None
        },
    }
    own = [m for m in project.manifest["macros"].values() if m["package_name"] == settings["name"]]
    overrides = " ".join(m["name"] for m in own if re.search("__dex_(traits|catalog)$", m["name"]))
    needed = MacroCalls({m["unique_id"]: m["macro_sql"] for m in own}).of("{{" + overrides + "}}")
    texts = {
        "dbt_project.yml": yaml.safe_dump(settings),
        "macros/dex.sql": "\n".join(needed.values()),
    }
    write_together({folder / name: text for name, text in texts.items()})
    return folder
