"""A command's result in the format that was asked for, and whether it passes."""

import json
from dataclasses import dataclass
from pathlib import Path

from dbt_dex.commands import COMMANDS
from dbt_dex.core.command import FORMAT, LEVELS
from dbt_dex.core.phrases import plural
from dbt_dex.core.records import Envelope, Finding, Result
from dbt_dex.core.run import Run, progress
from dbt_dex.project.manifest import Project
from dbt_dex.report import ci, text


@dataclass(frozen=True)
class Report:
    envelope: Envelope
    """What `format: json` prints."""
    text: str
    """What the CLI prints, in the `format` that was asked for."""
    failure: str | None
    """Why the command fails, if findings reach `fail_on`."""


def failure(envelope: Envelope, fail_on: str) -> str | None:
    failing = LEVELS[: LEVELS.index(fail_on) + 1]
    count = sum(f["severity"] in failing and not f["waived"] for f in envelope["findings"])
    return f"{plural(count, 'finding')} at or above `fail_on: {fail_on}`." if count else None


def render(run: Run, envelope: Envelope, result: Result, project: Project, root: Path) -> str:
    form, findings = run[FORMAT], envelope["findings"]
    if form == "json":
        return json.dumps(envelope, sort_keys=True)
    if form in ("sarif", "github"):
        for note in envelope["notes"]:
            progress(note)
        write = ci.sarif if form == "sarif" else ci.annotations
        return write(findings, lambda finding: _locate(finding, project, root.resolve()))
    blocks = [*result.blocks, *text.closing_blocks(envelope)]
    if form == "text":
        return text.plain(blocks) if result.document is None else result.document
    whole = text.markdown(blocks)
    return ci.fit_comment(whole, len(findings)) if COMMANDS[run.command].is_comment else whole


def _locate(finding: Finding, project: Project, root: Path) -> tuple[str, int]:
    """The finding's file, from the top of the repository, and its line."""
    node = project.nodes.get(finding["node"])
    path = root / (node.path if node and (root / node.path).exists() else "dbt_project.yml")
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    return path.relative_to(top).as_posix(), finding.get("line") or 1
