"""A defect as its author would have made it: on one line of their file, as a diff."""

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.mutation.operators import FETCHED
from dbt_dex.mutation.variant import Defect, Variant
from dbt_dex.project.positions import JINJA, SourceLines
from dbt_dex.sql.edits import Rewrite
from dbt_dex.sql.leaves import leaves
from dbt_dex.sql.patching import Patch, patched, without_inlined

_TOKEN = re.compile(
    rf"(?s)--[^\n]*|/\*.*?\*/|{JINJA.pattern[4:]}|'(?:[^']|'')*'|\"[^\"]*\"|[\w.]+|[<>!]=|<>|::|\|\||\S"
)
_UNIT = re.compile(r"'(?:SECOND|MINUTE|HOUR|DAY|WEEK|MONTH|QUARTER|YEAR)'$")


class Site(NamedTuple):
    """A defect, with its place and its diff in the model's file."""

    defect: Defect
    line: int | None
    diff: str | None
    lines: set[int]


class Token(NamedTuple):
    """A word or a sign of SQL or Jinja, and where it stands."""

    text: str
    start: int
    end: int


def _tokens(sql: str) -> list[Token]:
    found = (each for each in _TOKEN.finditer(sql) if not each[0].startswith(("--", "/*", "{#")))
    return [Token(_folded(each[0]), *each.span()) for each in found]


def _folded(text: str) -> str:
    """Case matters in a string, unless that names a unit of time."""
    is_string = text.startswith("'") and not _UNIT.fullmatch(text.upper())
    return text if is_string else text.lower().replace("!=", "<>")


class SourceSites:
    """Finds the defects of a compiled model in the file that its author wrote."""

    def __init__(self, variant: Variant) -> None:
        self._variant, self._source = variant, variant.source
        own = without_inlined(variant.original, variant.dialect)
        above = variant.original.rstrip("; \t\r\n").count("\n") - own.rstrip().count("\n")
        self.lines = SourceLines(self._source, "\n" * above + own)
        self._file_tokens = _tokens(self._source)
        self._starts = [0, *(each.end() for each in re.finditer(r"\n|\Z", self._source))]
        self._paired: dict[str, tuple[list[Token], dict[int, int]]] = {}

    def sites(self) -> list[Site]:
        """One for all the like defects that a line of Jinja expands to."""
        found: dict[object, Site] = {}
        for defect in self._variant.defects.values():
            line, key = self.lines.of(defect.place), (defect.operator, *_shape(defect.node))
            first = found.get((line, key)) if line in self.lines.expanded else None
            diff = first.diff if first and first.diff else self._diff(defect)
            site = Site(defect, line, diff, self._lines_of(defect.node) or {line or 0})
            text = self._source[self._starts[line - 1] : self._starts[line]] if line else ""
            if line in self.lines.expanded or (JINJA.search(text) and (not diff or "for " in text)):
                first = found.setdefault((line, key), site)
                if first.defect is not defect:
                    whole = replace(first.defect, copies=(*first.defect.copies, defect))
                    found[line, key] = first._replace(defect=whole, diff=first.diff or diff)
            else:
                found[defect] = site
        return list(found.values())

    def _lines_of(self, node: exp.Expr) -> set[int]:
        """Without those of the queries under it."""
        parts = node.walk(
            prune=lambda each: each is not node and isinstance(each, exp.Query | exp.With)
        )
        return {line for each in parts if "line" in each.meta and (line := self.lines.of(each))}

    def _diff(self, defect: Defect) -> str | None:
        """None where the changed SQL does not stand in the file, as when a macro wrote it."""
        if any(leaf.meta.get(FETCHED) for leaf in leaves(defect.node)):
            return None
        rewrite = self._variant.planted(defect)
        old, pairs = self._pairs(rewrite)
        new, patches = _tokens(rewrite.after), list[Patch]()
        for ways in _changes([each.text for each in old], [each.text for each in new]):
            tried = (
                self._patch(old, pairs, start, end, self._spelled(rewrite.after, new[low:high]))
                for start, end, low, high in ways
            )
            if not (patch := next(filter(None, tried), None)):
                return None
            patches.append(patch)
        if not patches:
            return None
        first = self._source.rfind("\n", 0, patches[0][0]) + 1
        last = next(n for n in self._starts if n > patches[-1][1] or n == len(self._source))
        before = self._source[first:last]
        after = patched(before, [(a - first, b - first, text) for a, b, text in patches])
        sides = [[line.rstrip() for line in text.splitlines()] for text in (before, after)]
        changed = (
            f"{sign}{line}"
            for sign, own, other in (("-", *sides), ("+", *sides[::-1]))
            for line in own
            if line and line not in other
        )
        return "\n".join(changed) or None

    def _pairs(self, rewrite: Rewrite) -> tuple[list[Token], dict[int, int]]:
        """The tokens of the regenerated query, and for each that the author wrote, its place."""
        if rewrite.before not in self._paired:
            own = rewrite.query.walk(prune=lambda node: isinstance(node, exp.With))
            named = (node for node in own if "line" in node.meta)
            lines = [line for node in named if (line := self.lines.of(node))] or [1]
            low, high = (
                min(max(n, 0), len(self._starts) - 1) for n in (min(lines) - 4, max(lines) + 2)
            )
            near = [
                n
                for n, each in enumerate(self._file_tokens)
                if self._starts[low] <= each.start < self._starts[high]
            ]
            old = _tokens(rewrite.before)
            texts = [each.text for each in old], [self._file_tokens[n].text for n in near]
            blocks = SequenceMatcher(None, *texts, autojunk=False).get_matching_blocks()
            pairs = {a + n: near[b + n] for a, b, size in blocks if size > 1 for n in range(size)}
            self._paired[rewrite.before] = old, pairs
        return self._paired[rewrite.before]

    def _patch(
        self, old: list[Token], pairs: dict[int, int], start: int, end: int, text: str
    ) -> Patch | None:
        """Put `text` for the tokens from `start` to `end`, if the file has them too."""
        left, right, written = pairs.get(start - 1), pairs.get(end), self._file_tokens
        places = [pairs.get(n, -9) for n in range(start, end)]
        if start == end:
            if left is None or (end < len(old) and right != left + 1):
                return None
            if right is not None and (text.lower() in ("left", "not") or text.endswith("(")):
                return (
                    written[right].start,
                    written[right].start,
                    f"{text} " if text[-1].isalpha() else text,
                )
            return written[left].end, written[left].end, text if text[0] in ",)" else f" {text}"
        if places == list(range(places[0], places[0] + len(places))):
            if left != places[0] - 1 and right != places[-1] + 1:
                return None
            gone = written[places[0] : places[-1] + 1]
        elif left is not None and right is not None and not text:  # it may be spelled otherwise
            gone = written[left + 1 : right]
            texts = [each.text for each in gone]
            names = {each.text for each in old[start:end]}
            strange = [each for each in texts if each not in names and each[0].isalpha()]
            if not gone or strange or texts.count("(") != texts.count(")") or "{%" in str(texts):
                return None
        else:
            return None
        spare = not text and self._source[gone[-1].end : gone[-1].end + 1] == " "
        spare &= self._source[gone[0].start - 1] in " ("
        return gone[0].start, gone[-1].end + spare, text

    def _spelled(self, sql: str, tokens: list[Token]) -> str:
        text = sql[tokens[0].start : tokens[-1].end] if tokens else ""
        if "SELECT" in self._source:
            return text
        words = _UNIT.sub(lambda m: m[0].lower(), text)
        return _TOKEN.sub(lambda m: m[0].lower() if m[0].isalpha() else m[0], words)


def _changes(old: list[str], new: list[str]) -> Iterator[list[tuple[int, int, int, int]]]:
    """For each change, the spans of old and new tokens that could be it."""
    shortest = min(len(old), len(new))
    same = next((n for n in range(shortest) if old[n] != new[n]), shortest)
    tail = next((n for n in range(shortest - same) if old[~n] != new[~n]), shortest - same)
    middles = old[same : len(old) - tail], new[same : len(new) - tail]
    for kind, *span in SequenceMatcher(None, *middles, autojunk=False).get_opcodes():
        if kind != "equal":
            ways = [(span[0] + same, span[1] + same, span[2] + same, span[3] + same)]
            while kind != "replace" and not all(middles) and min(way := ways[-1]) > 0:
                tokens, start, end = (old, *way[:2]) if kind == "delete" else (new, *way[2:])
                if tokens[start - 1] != tokens[end - 1]:
                    break
                ways.append((way[0] - 1, way[1] - 1, way[2] - 1, way[3] - 1))
            yield ways[::-1]


def _shape(node: exp.Expr) -> tuple[str, ...]:
    """What the expansions of one piece of Jinja have in common."""
    right = node.args.get("expression")
    place = node.parent.key if node.parent and not isinstance(node, exp.Binary) else ""
    return node.key, right.key if isinstance(right, exp.Expr) else "", place
