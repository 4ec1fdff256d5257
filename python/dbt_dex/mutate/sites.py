"""Find the places where a defect can go, and write the SQL with one planted."""

import difflib
import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlglot import exp

from dbt_dex.mutate.operators import OPERATORS, Operator, quoted
from dbt_dex.sql.parse import INLINED, cte_name, parse


@dataclass(frozen=True, eq=False)
class Defect:
    operator: Operator
    description: str
    cte: str | None
    occurrence: int
    """How many defects with the same words come before it in its CTE."""
    node: exp.Expr
    plant: Callable[[Any], object]

    @property
    def key(self) -> tuple[str, str | None, str, int]:
        return self.operator.name, self.cte, self.description, self.occurrence

    def id(self, model: str) -> str:
        """Holds no position, so that an edit elsewhere leaves it alone."""
        return hashlib.sha256(repr((model, *self.key)).encode()).hexdigest()[:12]


class Variant:
    """One compilation of a model: for a full refresh, an incremental run or a unit test."""

    def __init__(self, sql: str, dialect: str | None) -> None:
        self.original, self.dialect = sql, dialect
        self.query = parse(sql, dialect)

    @cached_property
    def sql(self) -> str:
        """The model as a mutant is written, with nothing planted."""
        return self.query.sql(self.dialect, comments=False)

    @cached_property
    def defects(self) -> dict[object, Defect]:
        read = {table.name.lower() for table in self.query.find_all(exp.Table)}

        def is_skipped(node: exp.Expr) -> bool:
            name = node.alias.lower() if isinstance(node, exp.CTE) else None
            return name is not None and (name.startswith(INLINED) or name not in read)

        found, seen = {}, Counter[object]()
        for node in self.query.dfs(prune=is_skipped):
            for operator in (each for each in OPERATORS if isinstance(node, each.kinds)):
                for text, plant in operator.edits(node):
                    cte = cte_name(node)
                    defect = Defect(operator, text, cte, seen[operator, cte, text], node, plant)
                    seen[operator, cte, text] += 1
                    found[defect.key] = defect
        return dict(sorted(found.items(), key=lambda item: _line(item[1].node) or 0))

    def counterpart(self, defect: Defect, source: "Variant") -> Defect | None:
        """The same defect here. A unit test's overrides can change its words but not its place."""
        if defect.key in self.defects:
            return self.defects[defect.key]
        theirs, ours = (
            [d for d in variant.defects.values() if d.key[:2] == defect.key[:2]]
            for variant in (source, self)
        )
        return ours[theirs.index(defect)] if len(ours) == len(theirs) else None

    def mutated(self, defect: Defect) -> str:
        path, node = [], defect.node
        while node.parent:
            path.append((node.arg_key or "", node.index))
            node = node.parent
        holder = exp.Paren(this=self.query.copy())
        node = holder.this
        for key, index in reversed(path):
            node = node.args[key] if index is None else node.args[key][index]
        defect.plant(node)
        return str(holder.this.sql(self.dialect, comments=False, copy=False))

    def line_finder(self, source: str) -> Callable[[Defect], int | None]:
        """Maps a defect to its line in the user's file, where Jinja has left that line in place."""
        theirs, ours = (
            ["".join(line.split()) for line in text.splitlines()]
            for text in (source, self.original)
        )
        lines = {}
        matcher = difflib.SequenceMatcher(None, ours, theirs, autojunk=False)
        for tag, start, end, their_start, their_end in matcher.get_opcodes():
            for line in range(start, end):
                if tag == "equal" or end - start == their_end - their_start:
                    lines[line + 1] = their_start + line - start + 1
                elif near := difflib.get_close_matches(
                    ours[line], theirs[their_start:their_end], 1, 0.5
                ):
                    lines[line + 1] = theirs.index(near[0], their_start) + 1
        return lambda defect: lines.get(self._compiled_line(defect) or 0)

    def _compiled_line(self, defect: Defect) -> int | None:
        """Only names and literals know their line, so a keyword is looked for just above one."""
        node = defect.node
        if isinstance(node, exp.Distinct | exp.Union):
            after = node.expression if isinstance(node, exp.Union) else node.parent
            line, lines = _line(after.selects[0]) or 0, self.original.lower().splitlines()  # type: ignore[union-attr]
            return next((n for n in range(line, 0, -1) if node.key in lines[n - 1]), None)
        if isinstance(node, exp.Where | exp.Having | exp.Qualify | exp.Case | exp.Connector):
            parts = (part for part in node.dfs() if part is not node)
            node = next((p for p in parts if _is_quoted_in(p, defect.description)), node)
        return _line(node) or (_line(node.parent) if node.parent else None)


def _is_quoted_in(node: exp.Expr, description: str) -> bool:
    return isinstance(node, exp.Condition) and quoted(node) in description


def _line(node: exp.Expr) -> int | None:
    return min((part.meta["line"] for part in node.walk() if "line" in part.meta), default=None)
