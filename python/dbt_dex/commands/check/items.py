"""The screen that shows the first of the ranked items."""

from collections import Counter

from dbt_dex.core.phrases import short_name, some
from dbt_dex.core.records import Block, Finding, own_cause
from dbt_dex.report.ranking import FindingGroup
from dbt_dex.report.text import plain

SCREEN_LINES = 36
"""For the items. The verdict and the counts take the rest of a tall terminal."""
MOST_ITEMS = 15


def screen(
    groups: list[FindingGroup], marks_new: bool, is_comment: bool
) -> tuple[list[Block], int]:
    """The new errors and warnings that fit, and how many those are."""
    lines: list[str] = []
    fixes: set[str] = set()
    for each in [c for c in groups if c.is_new and c.severity != "info"][:MOST_ITEMS]:
        line = _sentence(each, marks_new, fixes)
        height = plain([{"bullets": [*lines, line]}]).count("\n") + 1
        if lines and height > SCREEN_LINES and not is_comment:
            break
        lines.append(line)
    return [{"bullets": lines}] if lines else [], len(lines)


def _sentence(group: FindingGroup, marks_new: bool, fixes: set[str]) -> str:
    first, *others = group.findings
    state = ("worse " if first.get("worse") else "new ") if marks_new else ""
    text = f"{state.upper()}{group.severity.upper()} {first['rule']}"
    origin = group.cause.partition(":")[2]
    if group.cause != own_cause(first) and not origin.startswith(first["node"]):
        text += f" from {short_name(origin)}, in"
    text += f" {_place(first)}: {first['message']}"
    if others:
        by_rule = Counter(each["rule"] for each in others)
        counts = ", ".join(f"{count} {rule}" for rule, count in by_rule.items())
        text += f" Same cause, {counts}: {some(list(dict.fromkeys(map(_place, others))), 2)}."
    if group.exposures and "exposures" not in first:
        text += f" Reaches {some(list(map(short_name, group.exposures)), 3)}."
    if first["fix"] not in fixes:
        fixes.add(first["fix"])
        text += f" Fix: {first['fix']}"
    return text


def _place(finding: Finding) -> str:
    return ".".join(filter(None, [short_name(finding["node"]), finding["column"]]))
