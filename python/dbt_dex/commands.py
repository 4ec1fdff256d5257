"""Run a command and render its result. Both front doors come through here."""

import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbt_dex.capabilities import CAPABILITIES, perform
from dbt_dex.errors import DexError, QueryError
from dbt_dex.macros import Macros
from dbt_dex.records import Finding
from dbt_dex.run import Run, Site
from dbt_dex.store import write_atomically


@dataclass(frozen=True)
class Output:
    text: str
    failure: str | None
    """Why the command fails, if findings reach `fail_on`."""


def execute(site: Site, command: str, given: dict[str, Any]) -> Output:
    run = Run(**site.dex._start(command, given, site.var_scopes))
    try:
        result = perform(site, run)
    except QueryError as error:
        raise DexError(
            f"A query that the whole command depends on failed: {error}. Check the connection"
            " and its permissions with `dbt debug`. The statement is in dbt's log."
        ) from None
    envelope = site.dex._envelope(run, result.data)
    site.refuse_secrets(envelope)
    text = site.dex._render(envelope, result.blocks, run.options["format"])
    if result.document is not None and run.options["format"] == "text":
        text = result.document
    if run.options["output"]:
        write_atomically(Path(run.options["output"]), text + "\n")
    return Output(text, site.dex._failure(envelope, run.options["fail_on"]))


def gate(
    site: Site, command: str, node_id: str, given: dict[str, Any], settings: dict[str, Any]
) -> list[Finding]:
    """What fails a generic test: the unwaived findings of one command on one node."""
    scopes = [*site.var_scopes, {"dex": {name: value for name, value in settings.items() if value}}]
    run = Run(**site.dex._start(command, given, scopes))
    module = CAPABILITIES[command].partition(":")[0]
    pkgutil.resolve_name(f"{module}:gate")(site, run, node_id)
    envelope = site.dex._envelope(run, {})
    site.refuse_secrets(envelope)
    if run.cost["left_out"]:
        raise DexError(f"Give this test a `budget` of {run.cost['estimate']} cells or more.")
    return [finding for finding in envelope["findings"] if not finding["waived"]]


def error_envelope(command: str, message: str) -> str:
    dex = Macros()
    envelope = dex._envelope(Run(command, {}, {}, [], [], [message], {}), {})
    return str(dex._render({**envelope, "status": "error"}, [], "json"))
