"""Markdown for dbt's docs site, and the same as `{% docs %}` blocks."""

import hashlib
import re
from itertools import chain, zip_longest
from urllib.parse import quote

from dbt_dex.core.phrases import some
from dbt_dex.core.records import Finding
from dbt_dex.report.pages import (
    MOST_CONCERNS,
    NOT_CHECKED,
    OUTDATED,
    REPORT,
    Book,
    ExposurePage,
    Page,
    Section,
    level,
    link,
    when,
)
from dbt_dex.report.ranking import Concern, counted

BLOCKS_HEADER = "<!-- Written by dbt-dex docs, which replaces this file. -->"
HEADING = "#### Measured by dbt-dex"
_MOST = 20
# Character references are inert in Markdown, HTML and Jinja alike.
_ACTIVE = re.compile(r"""[\\`*{}\[\]<>&|~#!@$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|^[-+=]""")


def escape(text: str) -> str:
    """What stands between backticks stays code, if nothing in it could be more than that."""
    parts = re.split(r"(`[^`{}|<&\\]+`)", " ".join(text.split()))
    plain = (_ACTIVE.sub(lambda match: f"&#{ord(match[0])};", part) for part in parts[::2])
    return "".join(chain(*zip_longest(plain, parts[1::2], fillvalue="")))


def page_text(book: Book, page: Page) -> str:
    survivors = [f for f in page.findings if f["rule"] == "surviving_mutant"]
    others = _findings([f for f in page.findings if f["rule"] != "surviving_mutant"])
    parts = [HEADING, f"[Open the diagrams and SQL in the report]({REPORT}{link(page.id)})"]
    parts += _section("Findings", page.checked_at, [*filter(None, [page.caveat]), *others])
    for section in page.sections:
        more = survivors if section.title == "Test strength" else []
        parts += _measured(section, list(map(_finding, more)))
    return "\n\n".join(parts)


def exposure_text(book: Book, exposure: ExposurePage) -> str:
    parts = [HEADING, f"[Open it in the report]({REPORT}{link(exposure.id)})"]
    parts += _section("PII that reaches it", None, [_pii(book, exposure)])
    lines = [f"{_linked(book, each['node'])}: {_finding(each)}" for each in exposure.findings]
    if names := [book.names[key] for key in exposure.unchecked]:
        lines.insert(0, escape(f"Not checked, or out of date: {some(names)}."))
    none = "No error or warning in the last check."
    return "\n\n".join(parts + _section("Findings upstream", None, lines or [none]))


def overview_text(book: Book) -> str:
    parts = [
        "### Project health",
        f"**[Open the dbt-dex report]({REPORT})** to search the findings and see the diagrams.",
        *_section("Summary", book.checked_at, [escape(line) for line in book.health]),
    ]
    if items := [_concern(book, each) for each in book.concerns[:MOST_CONCERNS]]:
        parts += _section("Read these first", None, items)
    if rest := book.concerns[MOST_CONCERNS:]:
        parts.append(escape(f"Not shown: {counted(rest)}."))
    for state in (NOT_CHECKED, OUTDATED):
        if names := [_linked(book, key) for key, own in book.unchecked.items() if own == state]:
            parts += _section(state.capitalize(), None, [some(names, _MOST)])
    if worst := book.worst:
        rows = ["| relation | errors | warnings | defects caught |", "| --- | --- | --- | --- |"]
        rows += [
            f"| {_linked(book, page.id)} | {page.levels['error']} | {page.levels['warn']}"
            f" | {escape(page.score or 'not measured')} |"
            for page in worst[:_MOST]
        ]
        parts += ["**Worst first**", "\n".join(rows), *_rest(len(worst))]
    parts += (part for section in book.runs for part in _measured(section, []))
    exposures = [f"**{escape(each.name)}**: {_pii(book, each)}" for each in book.exposures.values()]
    return "\n\n".join(parts + _section("PII by exposure", None, exposures or ["No exposures."]))


def _linked(book: Book, key: str) -> str:
    name, kind = escape(book.names[key]), key.partition(".")[0]
    has_page = kind in ("model", "seed", "snapshot", "source", "exposure")
    return f"[{name}](#!/{kind}/{quote(key, safe='')})" if has_page else name


def _pii(book: Book, exposure: ExposurePage) -> str:
    columns = (f"{book.names[key]}.{column} ({kind})" for key, column, kind in exposure.pii)
    return escape(", ".join(columns)) or "no flagged column"


def _concern(book: Book, concern: Concern) -> str:
    first, *others = concern.findings
    more = f" {len(others):,} more have the same cause." * bool(others)
    return f"{_linked(book, first['node'])}: {_finding(first)}{more}"


def _measured(section: Section, more: list[str]) -> list[str]:
    title = section.title + f", {OUTDATED}" * section.is_outdated
    parts = _section(title, section.measured_at, [*map(escape, section.lines), *more])
    for block in section.blocks:
        if "table" in block:
            head, *rows = (
                f"| {' | '.join(escape(str(c)) for c in row)} |" for row in block["table"]
            )
            rule = "|" + " --- |" * len(block["table"][0])
            parts += ["\n".join([head, rule, *rows[:_MOST]]), *_rest(len(rows))]
        else:
            parts.append(
                f"*{escape(block['heading'])}*" if "heading" in block else escape(block["text"])
            )
    return parts


def docs_blocks(book: Book) -> str:
    texts = {"dex_overview": overview_text(book)}
    for node, page in ((k, p) for p in book.pages.values() for k in (p.id, *p.twins)):
        kind, _, rest = node.partition(".")
        stem = f"dex_{kind}__{rest.partition('.')[2].replace('.', '__')}"
        name = _block_name(stem, node, texts)
        texts[name] = page_text(book, page)
        for column, facts in page.columns.items():
            if facts.sentence:
                key = _block_name(f"{name}__{column}", f"{node}.{column}", texts)
                texts[key] = escape(facts.sentence)
    blocks = (f"{{% docs {name} %}}\n{text}\n{{% enddocs %}}" for name, text in texts.items())
    return "\n\n".join([BLOCKS_HEADER, *blocks]) + "\n"


def _block_name(wanted: str, identity: str, taken: dict[str, str]) -> str:
    name = re.sub(r"\W", "_", wanted, flags=re.ASCII)
    if name == wanted and name not in taken:
        return name
    return f"{name}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


def _section(title: str, time: str | None, lines: list[str]) -> list[str]:
    heading = f"**{title}**" + (f" ({when(time)})" if time else "")
    return [heading, "\n".join(f"- {line}" for line in lines[:_MOST]), *_rest(len(lines))]


def _rest(count: int) -> list[str]:
    return [f"And {count - _MOST:,} more in the report."] if count > _MOST else []


def _findings(findings: list[Finding]) -> list[str]:
    """One line each, but one for all open PII flags, which the columns' own sentences explain."""
    flags = [f for f in findings if f["rule"] == "pii" and level(f) == "warn" and f["column"]]
    if len(flags) < 2:
        return list(map(_finding, findings))
    columns = ", ".join(str(flag["column"]) for flag in flags)
    merged: Finding = {**flags[0], "column": columns, "message": "Each is likely PII."}
    return [_finding(merged if f is flags[0] else f) for f in findings if f not in flags[1:]]


def _finding(finding: Finding) -> str:
    column = f" on {finding['column']}" if finding["column"] else ""
    column += (
        f", line {finding['line']}"
        if finding.get("line") and "(line " not in finding["message"]
        else ""
    )
    basis = "" if finding["exact"] or finding["rule"] == "pii" else " (estimated)"
    end = f"Waived: {finding['waived']}" if finding["waived"] else f"Fix: {finding['fix']}"
    text = f"{finding['rule']}{column}: {finding['message']}{basis} {end}"
    return f"**{level(finding)}{f', {OUTDATED}' * finding.get('outdated', False)}** {escape(text)}"
