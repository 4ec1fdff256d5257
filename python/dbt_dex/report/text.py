"""A report's blocks as plain text or Markdown. Findings and notes follow the blocks."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator

from dbt_dex.core.phrases import place
from dbt_dex.core.records import Block, Envelope, Finding
from dbt_dex.results.current import level


def closing_blocks(envelope: Envelope) -> Iterator[Block]:
    """One list for each severity and rule, with a fix that its findings share given once."""
    groups: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for each in envelope["findings"]:
        groups[level(each), each["rule"]].append(each)
    for (label, rule), group in groups.items():
        shared = len({finding["fix"].lower() for finding in group}) == 1
        yield {"heading": f"{label.upper()} {rule} ({len(group)})"}
        yield {"bullets": [_line(finding, shared) for finding in group]}
        if shared and label != "waived":
            yield {"text": f"Fix: {group[0]['fix']}"}
    if envelope["notes"]:
        yield {"heading": "Notes"}
        yield {"bullets": envelope["notes"]}


def message(finding: Finding) -> str:
    is_estimate = not finding["exact"] and finding["rule"] != "pii"
    return f"{finding['message']} (estimated)" if is_estimate else finding["message"]


def _line(finding: Finding, shares_fix: bool) -> str:
    line = f"{place(finding['node'], finding['column'])}: {message(finding)}"
    if finding["waived"]:
        return f"{line} Waived: {finding['waived']}"
    return line if shares_fix else f"{line} Fix: {finding['fix']}"


def plain(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_plain, blocks))


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks))


def _plain(block: Block) -> str:
    if "table" in block:
        rows = [[_one_line(cell) for cell in row] for row in block["table"]]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        return "\n".join(f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)
    if "bullets" in block:
        return "\n".join("  - " + "\n    ".join(_wrap(line)) for line in block["bullets"])
    if "heading" in block:
        return f"== {_one_line(block['heading'])}"
    return block["code"] if "code" in block else "\n".join(_wrap(block["text"]))


def _markdown(block: Block) -> str:
    if "table" in block:
        return markdown_table([list(map(_escape, row)) for row in block["table"]])
    if "bullets" in block:
        return "\n".join(f"- {_escape(line)}" for line in block["bullets"])
    if "code" in block:
        fence = "``" + max(["`", *re.findall("`+", block["code"])])
        return f"{fence}{block.get('language', '')}\n{block['code']}\n{fence}"
    return f"### {_escape(block['heading'])}" if "heading" in block else _escape(block["text"])


def markdown_table(escaped: list[list[str]]) -> str:
    header, *rows = escaped
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _escape(text: object) -> str:
    """Text that Markdown shows as typed. An underscore inside a word is already harmless."""
    return re.sub(r"([\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|^[-+=])", r"\\\1", _one_line(text))


def _one_line(text: object) -> str:
    """Control characters in a name would break lines or drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(_one_line(text), 96, break_long_words=False, break_on_hyphens=False)
