"""Run a command and render its result. Both front doors come through here."""

import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbt_dex.capabilities import CAPABILITIES, perform
from dbt_dex.errors import DexError, QueryError
from dbt_dex.macros import Macros
from dbt_dex.records import Finding, Result
from dbt_dex.report import ci
from dbt_dex.run import Run, Site, progress
from dbt_dex.store import write_atomically


@dataclass(frozen=True)
class Output:
    envelope: dict[str, Any]
    text: str
    failure: str | None
    """Why the command fails, if findings reach `fail_on`."""


def execute(site: Site, command: str, given: dict[str, Any]) -> Output:
    run = _start(site, command, given, site.var_scopes)
    try:
        result = perform(site, run)
    except QueryError as error:
        raise DexError(
            f"A query that the whole command depends on failed: {error}. Check the connection"
            " and its permissions with `dbt debug`. The statement is in dbt's log."
        ) from None
    envelope = site.dex._envelope(run, result.data)
    site.refuse_secrets(envelope)
    text = _render(site, run, envelope, result)
    if run.options["output"]:
        write_atomically(Path(run.options["output"]), text + "\n")
    return Output(envelope, text, site.dex._failure(envelope, run.options["fail_on"]))


def _start(site: Site, command: str, given: dict[str, Any], scopes: list[dict[str, Any]]) -> Run:
    run = Run(**site.dex._start(command, given, scopes))
    if site.connection:
        run.cost["bytes"] = site.connection.meter(run.settings["max_bytes"])
    return run


def _render(site: Site, run: Run, envelope: dict[str, Any], result: Result) -> str:
    form, findings = run.options["format"], envelope["findings"]
    if form in ("sarif", "github"):
        for note in envelope["notes"]:
            progress(note)
        write = ci.sarif if form == "sarif" else ci.annotations
        return write(findings, lambda finding: _locate(site, finding))
    if form == "text" and result.document is not None:
        return result.document
    text: str = site.dex._render(envelope, result.blocks, form)
    is_comment = form == "markdown" and run.command in ("check", "plan")
    return ci.fit_comment(text, len(findings)) if is_comment else text


def _locate(site: Site, finding: Finding) -> tuple[str, int]:
    """The finding's file, from the top of the repository, and its line."""
    node, root = site.project.nodes.get(finding["node"]), site.root.resolve()
    path = root / (node.path if node and (root / node.path).exists() else "dbt_project.yml")
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    return path.relative_to(top).as_posix(), finding.get("line") or 1


def gate(
    site: Site, command: str, node_id: str, given: dict[str, Any], settings: dict[str, Any]
) -> list[Finding]:
    """What fails a generic test: the unwaived findings of one command on one node."""
    stated = {name: value for name, value in settings.items() if value is not None}
    run = _start(site, command, given, [*site.var_scopes, {"dex": stated}])
    module = CAPABILITIES[command].partition(":")[0]
    pkgutil.resolve_name(f"{module}:gate")(site, run, node_id)
    findings: list[Finding] = site.dex._gate_findings(run)
    site.refuse_secrets(findings)
    return findings


def error_envelope(command: str, message: str) -> str:
    dex = Macros()
    envelope = dex._envelope(Run(command, {}, {}, [], [], [message], {}), {})
    return str(dex._render({**envelope, "status": "error"}, [], "json"))
