"""A command's result in the format that was asked for, and whether it passes."""

import json
from dataclasses import dataclass
from functools import partial

from dbt_dex.core.command import FORMAT
from dbt_dex.core.errors import DexError
from dbt_dex.core.phrases import plural
from dbt_dex.core.progress import line
from dbt_dex.core.records import Block, Envelope, Finding, Result, failing
from dbt_dex.core.run import Run
from dbt_dex.core.settings import RULES_URL
from dbt_dex.core.workspace import Workspace
from dbt_dex.project.author_files import AuthorFiles, lines_of
from dbt_dex.report import ci, text
from dbt_dex.report.findings import closing_blocks
from dbt_dex.runner.commands import COMMANDS


@dataclass(frozen=True)
class Report:
    """A command's result, its text, and why it fails if it does."""

    envelope: Envelope
    """What `format: json` prints."""
    text: str
    """What the CLI prints, in the `format` that was asked for."""
    failure: str | None
    """Why the command fails, if findings reach `fail_on`."""
    holds_values: bool = False
    """Whether it has the amounts or labels that `trace` was asked for. Keep those out of logs."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what was known by then."""

    def __init__(self, report: Report) -> None:
        self.report = report


class Incomplete(DexError):
    """A check could not look at all that it had to. `report` holds what it did find."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report


def failure(run: Run, envelope: Envelope) -> str | None:
    fail_on = run.options["fail_on"]
    count = len(failing(envelope["findings"], fail_on, COMMANDS[run.command].only_new))
    return f"{plural(count, 'finding')} at or above `fail_on: {fail_on}`." if count else None


def render(
    run: Run,
    envelope: Envelope,
    result: Result,
    workspace: Workspace,
    caveats: ci.Caveats,
) -> str:
    """`caveats` are among the notes too. Here they come first, where nobody can miss them."""
    form, findings = run[FORMAT], envelope["findings"]
    if form == "json":
        return json.dumps(envelope, sort_keys=True)
    if form in ("sarif", "github"):
        for note in envelope["notes"]:
            line(" ".join(note.split()))
        locate = partial(_locate, workspace)
        if form == "github":
            return ci.annotations(findings, locate, caveats)
        line_length = partial(_line_length, AuthorFiles(workspace.root))
        return ci.sarif(findings, locate, line_length, run[RULES_URL], caveats)
    report = result.report or (lambda whole: [*result.blocks, *closing_blocks(whole)])
    said = [caveat for _, caveat in caveats]
    blocks: list[Block] = [{"text": caveat} for caveat in said]
    blocks += report({**envelope, "notes": [n for n in envelope["notes"] if n not in said]})
    if form == "text":
        return text.plain(blocks) if result.document is None else result.document
    whole = text.markdown(blocks)
    return ci.fit_comment(whole, len(findings)) if COMMANDS[run.command].is_comment else whole


def _line_length(files: AuthorFiles, finding: Finding, number: int) -> int:
    lines = lines_of(files.text(finding["path"] or "dbt_project.yml"))
    return len(lines[number - 1]) if number <= len(lines) else 0


def _locate(workspace: Workspace, finding: Finding) -> str:
    """The finding's file, from the top of the repository."""
    path = workspace.root.resolve() / (finding["path"] or "dbt_project.yml")
    top = workspace.repository
    return (path.relative_to(top) if path.is_relative_to(top) else path).as_posix()
