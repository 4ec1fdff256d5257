"""Findings for a pull request: SARIF, GitHub annotations, and a comment that fits."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Literal
from urllib.parse import quote

from dbt_dex.core.records import SEVERITIES, Finding, is_open, own_cause
from dbt_dex.core.rules import Rule
from dbt_dex.core.version import __version__
from dbt_dex.results.accepted import identity
from dbt_dex.rules.catalog import rule_named

COMMENT_LIMIT = 65_000
"""GitHub takes 65,536 characters. The rest is room for a workflow's own heading."""
ANNOTATIONS = 10
"""GitHub shows so many of each level for one step."""
_SARIF_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_SARIF_LEVELS = {"error": "error", "warn": "warning", "info": "note"}
Locate = Callable[[Finding], str]
LineLength = Callable[[Finding, int], int]
Caveats = Sequence[tuple[Literal["error", "warning"], str]]
"""Why the findings are not all that a whole run would give. An error means that it stopped."""


def _text(finding: Finding) -> str:
    where = ".".join(filter(None, [finding["node"], finding["column"]]))
    return f"{where}: {finding['message']} Fix: {finding['fix']}"


def _region(finding: Finding) -> dict[str, int]:
    region = {
        "startLine": finding["line"],
        "startColumn": finding["start_column"],
        "endLine": finding["end_line"],
        "endColumn": finding["end_column"],
    }
    known = {name: value for name, value in region.items() if value and finding["path"]}
    return known or {"startLine": 1}


def _whole_region(finding: Finding, line_length: LineLength) -> dict[str, int]:
    """Code scanning asks for all four numbers, so a finding without columns takes its line."""
    region = _region(finding)
    if "endColumn" in region:
        return region
    line = region["startLine"]
    return region | {"startColumn": 1, "endLine": line, "endColumn": line_length(finding, line) + 1}


def _annotated(region: dict[str, int]) -> str:
    """GitHub takes columns only within one line, and counts the last one in."""
    line, end_line = region["startLine"], region.get("endLine")
    if end_line == line:
        return f"line={line},col={region['startColumn']},endColumn={region['endColumn'] - 1}"
    return f"line={line},endLine={end_line}" if end_line else f"line={line}"


def sarif(
    findings: list[Finding],
    locate: Locate,
    line_length: LineLength,
    rules_url: str | None,
    caveats: Caveats,
) -> str:
    """Waived findings are left out, since GitHub ignores `suppressions`."""
    results, seen = [], Counter[object]()
    for finding in filter(is_open, findings):
        region = _whole_region(finding, line_length)
        place = {"artifactLocation": {"uri": quote(locate(finding))}, "region": region}
        seen[key := identity(finding)] += 1
        fingerprint = sha256(json.dumps([key, seen[key]]).encode()).hexdigest()[:32]
        result = {
            "ruleId": finding["rule"],
            "level": _SARIF_LEVELS[finding["severity"]],
            "message": {"text": _text(finding)},
            "locations": [{"physicalLocation": place}],
            "partialFingerprints": {"primaryLocationLineHash": fingerprint},
        }
        results.append(result)
    names, page = sorted({str(result["ruleId"]) for result in results}), rules_url or _rules_page()
    rules = [_described(rule_named(name), page) for name in names]
    tool = {"driver": {"name": "dbt-dex", "version": __version__, "rules": rules}}
    runs: list[dict[str, object]] = [
        {"tool": tool, "results": results, "columnKind": "unicodeCodePoints"}
    ]
    if caveats:
        said = [{"level": level, "message": {"text": text}} for level, text in caveats]
        ended = all(level != "error" for level, _ in caveats)
        runs[0]["invocations"] = [
            {"executionSuccessful": ended, "toolExecutionNotifications": said}
        ]
    return json.dumps({"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": runs}, indent=1)


def _rules_page() -> str:
    from dbt_dex.core.origin import source_url

    url = source_url().removesuffix(".git")
    return f"{url}/blob/HEAD/docs/rules.md" if url.startswith("https:") else f"{url}/docs/rules.md"


def _described(rule: Rule, page: str) -> dict[str, object]:
    about = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", rule.about)
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.name.replace("_", " ").capitalize()},
        "fullDescription": {"text": about},
        "help": {"text": f"{about} {rule.fix}".strip()},
        "helpUri": f"{page}#{rule.name}",
        "defaultConfiguration": {"level": _SARIF_LEVELS[rule.severity]},
    }


def annotations(findings: list[Finding], locate: Locate, caveats: Caveats) -> str:
    def escaped(text: str, special: str = "") -> str:
        return "".join(f"%{ord(c):02X}" if c in f"%\r\n{special}" else c for c in text)

    fresh = [each for each in findings if each["new"] and is_open(each)]
    fresh.sort(key=lambda f: (f["cause"] != own_cause(f), not rule_named(f["rule"]).skews))
    kept = [f for s in SEVERITIES for f in [e for e in fresh if e["severity"] == s][:ANNOTATIONS]]
    lines = [f"::{level} title=dbt-dex::{escaped(text)}" for level, text in caveats]
    for finding in kept:
        path, lines_at = escaped(locate(finding), ":,"), _annotated(_region(finding))
        level = {"error": "error", "warn": "warning", "info": "notice"}[finding["severity"]]
        where = f"file={path},{lines_at},title={finding['rule']}"
        lines.append(f"::{level} {where}::{escaped(_text(finding))}")
    if cut := len(fresh) - len(kept):
        lines.append(f"GitHub shows {ANNOTATIONS} of a level. `format: json` has {cut:,} more.")
    return "\n".join(lines)


def fit_comment(markdown: str, findings: int) -> str:
    """Findings come worst first, so what does not fit is cut from the end."""
    data = markdown.encode()
    if len(data) <= COMMENT_LIMIT:
        return markdown
    kept = data[: COMMENT_LIMIT - 200].decode(errors="ignore").rpartition("\n")[0]
    cut = markdown.count("\n") - kept.count("\n")
    return f"{kept}\n\nCut {cut:,} lines to fit. `format: json` has all {findings:,} findings."
