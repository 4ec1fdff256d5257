"""Findings for a pull request: SARIF, GitHub annotations, and a comment that fits."""

import json
from collections.abc import Callable
from urllib.parse import quote

from dbt_dex import __version__
from dbt_dex.core.records import Finding

COMMENT_LIMIT = 65_000
"""GitHub takes 65,536 characters. The rest is room for a workflow's own heading."""
Locate = Callable[[Finding], tuple[str, int]]


def _text(finding: Finding) -> str:
    where = ".".join(filter(None, [finding["node"], finding["column"]]))
    return f"{where}: {finding['message']} Fix: {finding['fix']}"


def sarif(findings: list[Finding], locate: Locate) -> str:
    results = []
    for finding in findings:
        path, line = locate(finding)
        place = {"artifactLocation": {"uri": quote(path)}, "region": {"startLine": line}}
        waiver = {"kind": "external", "justification": finding["waived"]}
        result = {
            "ruleId": finding["rule"],
            "level": {"error": "error", "warn": "warning", "info": "note"}[finding["severity"]],
            "message": {"text": _text(finding)},
            "locations": [{"physicalLocation": place}],
            "suppressions": [waiver] if finding["waived"] else [],
        }
        results.append(result)
    rules = [{"id": rule} for rule in sorted({finding["rule"] for finding in findings})]
    tool = {"driver": {"name": "dbt-dex", "version": __version__, "rules": rules}}
    return json.dumps({"version": "2.1.0", "runs": [{"tool": tool, "results": results}]}, indent=1)


def annotations(findings: list[Finding], locate: Locate) -> str:
    def escaped(text: str, special: str = "") -> str:
        return "".join(f"%{ord(c):02X}" if c in f"%\r\n{special}" else c for c in text)

    lines = []
    for finding in (each for each in findings if not each["waived"]):
        path, line = locate(finding)
        level = {"error": "error", "warn": "warning", "info": "notice"}[finding["severity"]]
        where = f"file={escaped(path, ':,')},line={line},title={finding['rule']}"
        lines.append(f"::{level} {where}::{escaped(_text(finding))}")
    return "\n".join(lines)


def fit_comment(markdown: str, findings: int) -> str:
    """Findings come worst first, so what does not fit is cut from the end."""
    data = markdown.encode()
    if len(data) <= COMMENT_LIMIT:
        return markdown
    kept = data[: COMMENT_LIMIT - 200].decode(errors="ignore").rpartition("\n")[0]
    cut = markdown.count("\n") - kept.count("\n")
    return f"{kept}\n\nCut {cut:,} lines to fit. `format: json` has all {findings:,} findings."
