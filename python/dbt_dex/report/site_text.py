"""Markdown for dbt's docs site, and the same as `{% docs %}` blocks."""

import hashlib
import re
from urllib.parse import quote

from dbt_dex.core.records import Finding
from dbt_dex.report.pages import REPORT, Book, Page, level, when

BLOCKS_HEADER = "<!-- Written by dbt-dex docs, which replaces this file. -->"
_MOST = 20
# Character references are inert in Markdown, HTML and Jinja alike.
_ACTIVE = re.compile(r"""[\\`*{}\[\]<>&|~#!@$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|^[-+=]""")


def escape(text: str) -> str:
    return _ACTIVE.sub(lambda match: f"&#{ord(match[0])};", " ".join(text.split()))


def page_text(book: Book, page: Page) -> str:
    link = f"[Open the diagrams and SQL in the report]({REPORT}#/node/{quote(page.id, safe='')})"
    survivors = [f for f in page.findings if f["rule"] == "surviving_mutant"]
    others = _findings([f for f in page.findings if f["rule"] != "surviving_mutant"])
    parts = ["#### Measured by dbt-dex", link]
    parts += _section("Findings", book.checked_at, others or ["None in the last check."])
    for title, lines, time in page.sections:
        more = survivors if title == "Test strength" else []
        parts += _section(title, time, [*map(escape, lines), *map(_finding, more)])
    return "\n\n".join(parts)


def overview_text(book: Book) -> str:
    parts = [
        "### Project health",
        f"**[Open the dbt-dex report]({REPORT})** to search the findings and see the diagrams.",
        *_section("Summary", book.checked_at, [escape(line) for line in book.health]),
    ]
    if worst := book.worst:
        rows = ["| relation | errors | warnings | defects caught |", "| --- | --- | --- | --- |"]
        rows += [
            f"| [{escape(page.name)}](#!/{page.id.partition('.')[0]}/{quote(page.id, safe='')})"
            f" | {page.levels['error']} | {page.levels['warn']}"
            f" | {escape(page.score or 'not measured')} |"
            for page in worst[:_MOST]
        ]
        parts += ["**Worst first**", "\n".join(rows), *_rest(len(worst))]
    exposures = [
        f"**{escape(name)}**: {escape(', '.join(columns)) or 'no flagged column'}"
        for name, columns in book.exposures.items()
    ]
    return "\n\n".join(parts + _section("PII by exposure", None, exposures or ["No exposures."]))


def docs_blocks(book: Book) -> str:
    texts = {"dex_overview": overview_text(book)}
    for page in book.pages.values():
        kind, _, rest = page.id.partition(".")
        stem = f"dex_{kind}__{rest.partition('.')[2].replace('.', '__')}"
        name = _block_name(stem, page.id, texts)
        texts[name] = page_text(book, page)
        for column, facts in page.columns.items():
            if facts.sentence:
                key = _block_name(f"{name}__{column}", f"{page.id}.{column}", texts)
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
    basis = "" if finding["exact"] or finding["rule"] == "pii" else " (estimated)"
    end = f"Waived: {finding['waived']}" if finding["waived"] else f"Fix: {finding['fix']}"
    text = f"{finding['rule']}{column}: {finding['message']}{basis} {end}"
    return f"**{level(finding)}** {escape(text)}"
