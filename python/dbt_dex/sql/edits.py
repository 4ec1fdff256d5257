"""Write a query again with some of its nodes changed. The parsed tree is never touched.

editor = Editor(query, "duckdb")  # select a from t where a > 1
editor.edited([Edit(query.args["where"], lambda copy: copy.pop())])  # SELECT a FROM t
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from sqlglot import exp

Change = Callable[[Any], object]
"""Alters the node that it is given, which may be of any kind, in place."""
TreePath = list[tuple[str, int | None]]


class Edit(NamedTuple):
    """A change, and the node to whose copy it is made."""

    node: exp.Expr
    change: Change


class Rewrite(NamedTuple):
    """The smallest query that holds some edits, and its SQL without them and with them."""

    query: exp.Expr
    before: str
    after: str


class Editor:
    """A model may have thousands of lines, so no more of it is written again than must be."""

    def __init__(self, query: exp.Query, dialect: str | None) -> None:
        self.query, self.dialect = query, dialect
        self._texts: dict[tuple[int, bool], str | None] = {}

    @cached_property
    def sql(self) -> str:
        """The query as an edited one is written, with no edit."""
        return self.query.sql(self.dialect, comments=False)

    def edited(self, edits: Sequence[Edit]) -> str:
        _, before, after = self.rewrite(edits)
        return self.sql.replace(before, after)

    def rewrite(self, edits: Sequence[Edit]) -> Rewrite:
        query: exp.Expr | None = edits[0].node
        while query:
            paths = [path_to(query, each.node) for each in edits]
            if isinstance(query, exp.Query) and None not in paths:
                with_ctes = any(path and path[0][0] == "with_" for path in paths)
                if before := self._text(query, with_ctes):
                    return Rewrite(query, before, self._written(query, with_ctes, edits))
            query = query.parent
        return Rewrite(self.query, self.sql, self._written(self.query, True, edits))

    def _text(self, query: exp.Expr, with_ctes: bool) -> str | None:
        """The query's SQL, if that finds it within the whole."""
        if (key := (id(query), with_ctes)) not in self._texts:
            text = self._written(query, with_ctes, [])
            self._texts[key] = text if self.sql.count(text) == 1 else None
        return self._texts[key]

    def _written(self, query: exp.Expr, with_ctes: bool, edits: Sequence[Edit]) -> str:
        kept = {k: value for k, value in query.args.items() if with_ctes or k != "with_"}
        holder = exp.Paren(this=type(query)(**{k: _copy(v) for k, v in kept.items()}))
        apply_edits(query, holder.this, edits)
        return str(holder.this.sql(self.dialect, comments=False, copy=False))


def as_constant(condition: exp.Expr, holds: bool) -> Edit:
    return Edit(condition, lambda copy: copy.replace(exp.Boolean(this=holds)))


def apply_edits(original: exp.Expr, copy: exp.Expr, edits: Sequence[Edit]) -> None:
    """Make in `copy` the edits of nodes under `original`, the deepest first."""
    places = [(counterpart(original, copy, node), change) for node, change in edits]
    for node, change in sorted(places, key=lambda place: -place[0].depth):
        change(node)


def counterpart(original: exp.Expr, copy: exp.Expr, node: exp.Expr) -> exp.Expr:
    """What stands in `copy` where `node` stands in `original`."""
    for key, index in path_to(original, node) or []:
        copy = copy.args[key] if index is None else copy.args[key][index]
    return copy


def path_to(top: exp.Expr, node: exp.Expr) -> TreePath | None:
    path: TreePath = []
    while node is not top:
        if not node.parent:
            return None
        path.insert(0, (node.arg_key or "", node.index))
        node = node.parent
    return path


def _copy(value: object) -> object:
    if isinstance(value, list):
        return list(map(_copy, value))
    return value.copy() if isinstance(value, exp.Expr) else value
