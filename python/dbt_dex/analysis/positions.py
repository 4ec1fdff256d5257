"""Where a piece of compiled SQL stands in the file that its author wrote."""

import difflib
from pathlib import Path

from sqlglot import exp

from dbt_dex.project.files import model_text
from dbt_dex.project.manifest import Node


def source_text(root: Path, node: Node) -> str:
    """The user's file, whose leading blank lines dbt strips from `raw_code`."""
    return model_text(root, node) or str(node.raw["raw_code"])


def first_line(node: exp.Expr) -> int | None:
    """The line of the parsed text on which the node's first name or literal stands."""
    return min((part.meta["line"] for part in node.walk() if "line" in part.meta), default=None)


class SourceLines:
    """Finds parts of the `compiled` SQL in its `source`, where Jinja has left the line in place."""

    def __init__(self, source: str, compiled: str) -> None:
        theirs, ours = (
            ["".join(line.split()) for line in text.splitlines()] for text in (source, compiled)
        )
        self._compiled = compiled.lower().splitlines()
        self._lines: dict[int | None, int] = {}
        matcher = difflib.SequenceMatcher(None, ours, theirs, autojunk=False)
        for _, start, end, their_start, their_end in matcher.get_opcodes():
            candidates = theirs[their_start:their_end]
            for line in range(start, end):
                if end - start == len(candidates):
                    self._lines[line + 1] = their_start + line - start + 1
                elif near := difflib.get_close_matches(ours[line], candidates, 1, 0.5):
                    self._lines[line + 1] = theirs.index(near[0], their_start) + 1

    def of(self, node: exp.Expr) -> int | None:
        """Only names and literals know their line, so a keyword is looked for just above one."""
        if isinstance(node, exp.Union):
            after = node.expression
        elif isinstance(node, exp.Distinct) and isinstance(node.parent, exp.Select):
            after = node.parent
        else:
            return self._lines.get(first_line(node) or first_line(node.parent or node))
        above = range(first_line(after.selects[0]) or 0, 0, -1)
        return self._lines.get(next((n for n in above if node.key in self._compiled[n - 1]), None))
