"""Find the places where a defect can go, and write the SQL with one planted."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from sqlglot import Dialect, exp

from dbt_dex.mutation import confusions  # noqa: F401 (its operators register themselves)
from dbt_dex.mutation.align import aligned
from dbt_dex.mutation.operators import (
    FETCHED,
    NULLS_FOLLOW,
    OPERATORS,
    TYPE,
    Operator,
    name_of,
    quoted,
)
from dbt_dex.project.positions import first_line
from dbt_dex.sql.leaves import leaves
from dbt_dex.sql.parse import INLINED, parse


@dataclass(frozen=True, eq=False)
class Defect:
    operator: Operator
    description: str
    cte: str | None
    occurrence: int
    """How many defects with the same words come before it in its CTE."""
    node: exp.Expr
    plant: Callable[[Any], object]
    copies: tuple["Defect", ...] = ()
    """The same defect wherever else its line of Jinja puts it. They are planted together."""

    @property
    def key(self) -> tuple[str, str | None, str, int]:
        return self.operator.name, self.cte, self.description, self.occurrence

    @property
    def place(self) -> exp.Expr:
        """The node or, of a chain of conditions, the one that the description quotes."""
        parts = list(self.node.dfs())[1:] if isinstance(self.node, exp.Connector) else []
        conditions = (part for part in parts if isinstance(part, exp.Condition))
        return next((each for each in conditions if quoted(each) in self.description), self.node)

    def id(self, model: str) -> str:
        """Holds no position, so that an edit elsewhere leaves it alone."""
        return hashlib.sha256(repr((model, *self.key)).encode()).hexdigest()[:12]


class Planting(NamedTuple):
    """The smallest query that holds a defect, as SQL without it and with it."""

    query: exp.Expr
    before: str
    after: str


class Variant:
    """One compilation of a model: for a full refresh, an incremental run or a unit test."""

    def __init__(
        self,
        sql: str,
        dialect: str | None,
        source: str = "",
        fetched: Collection[str] = (),
        types: Mapping[str, str] | None = None,
    ) -> None:
        """`source` is the model's Jinja. No description quotes a text that is in `fetched`."""
        self.original, self.dialect, self.source, self._types = sql, dialect, source, types or {}
        self.query = parse(sql, dialect)
        self.fetched = (
            [leaf for leaf in leaves(self.query) if leaf.name in fetched] if fetched else []
        )
        for leaf in self.fetched:
            leaf.meta[FETCHED] = True
        if Dialect.get_or_raise(dialect).NULL_ORDERING != "nulls_are_last":
            for key in self.query.find_all(exp.Ordered):
                key.meta[NULLS_FOLLOW] = True
        self._aligned: dict[Variant, dict[int, exp.Expr]] = {}
        self._texts: dict[tuple[int, bool], str | None] = {}
        self._rewrites: dict[Defect, Planting] = {}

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

        nodes = list(self.query.dfs(prune=is_skipped))
        for column in (each for each in nodes if isinstance(each, exp.Column)):
            if (kind := self._types.get(column.name.lower())) and not column.this.meta.get(FETCHED):
                column.meta[TYPE] = kind
        found, seen = {}, Counter[object]()
        for node in nodes:
            for operator in (each for each in OPERATORS if isinstance(node, each.kinds)):
                for edit in operator.edits(node):
                    text, plant, part = (*edit, node)[:3]
                    holder = node.find_ancestor(exp.CTE)
                    cte = name_of(holder.args["alias"].this) if holder else None
                    defect = Defect(operator, text, cte, seen[operator, cte, text], part, plant)
                    seen[operator, cte, text] += 1
                    found[defect.key] = defect
        return dict(sorted(found.items(), key=lambda item: first_line(item[1].node) or 0))

    def counterpart(self, defect: Defect, origin: "Variant") -> Defect | None:
        """The same defect here, unless a unit test's overrides leave its place out."""
        if origin not in self._aligned:
            self._aligned[origin] = aligned(origin.query, self.query)
        found = []
        for each in (defect, *defect.copies):
            node = self._aligned[origin].get(id(each.node))
            if node and not self._are_branches(each.node, node, origin.source):
                found.append(replace(each, node=node, copies=()))
        return replace(found[0], copies=tuple(found[1:])) if found else None

    def _are_branches(self, one: exp.Expr, other: exp.Expr, source: str) -> bool:
        """Two texts that both stand in the file are two branches of an `if`, however alike."""
        if one == other:
            return False
        texts = {_squeezed(each.sql(self.dialect, comments=False)) for each in (one, other)}
        return len(texts) == 2 and all(text in _squeezed(source) for text in texts)

    def mutated(self, defect: Defect) -> str:
        _, before, after = self.rewrite(defect)
        return self.sql.replace(before, after)

    def rewrite(self, defect: Defect) -> Planting:
        if defect not in self._rewrites:
            self._rewrites[defect] = self._rewritten([defect, *defect.copies])
        return self._rewrites[defect]

    def _rewritten(self, defects: list[Defect]) -> Planting:
        """A model may have thousands of lines, so no more of it is written again than must be."""
        query: exp.Expr | None = defects[0].node
        while query:
            paths = [path_to(query, each.node) for each in defects]
            if isinstance(query, exp.Query) and None not in paths:
                with_ctes = any(path and path[0][0] == "with_" for path in paths)
                if before := self._text(query, with_ctes):
                    return Planting(query, before, self._planted(query, with_ctes, defects))
            query = query.parent
        return Planting(self.query, self.sql, self._planted(self.query, True, defects))

    def _text(self, query: exp.Expr, with_ctes: bool) -> str | None:
        """The query's SQL, if that finds it within the model's."""
        if (key := (id(query), with_ctes)) not in self._texts:
            text = self._planted(query, with_ctes, [])
            self._texts[key] = text if self.sql.count(text) == 1 else None
        return self._texts[key]

    def _planted(self, query: exp.Expr, with_ctes: bool, defects: list[Defect]) -> str:
        kept = {k: value for k, value in query.args.items() if with_ctes or k != "with_"}
        holder, places = exp.Paren(this=type(query)(**{k: _copy(v) for k, v in kept.items()})), []
        for defect in defects:
            path = path_to(query, defect.node) or []
            places.append((len(path), at(holder.this, path), defect))
        for _, node, defect in sorted(places, key=lambda place: -place[0]):
            defect.plant(node)
        return str(holder.this.sql(self.dialect, comments=False, copy=False))


def path_to(top: exp.Expr, node: exp.Expr) -> list[tuple[str, int | None]] | None:
    path: list[tuple[str, int | None]] = []
    while node is not top:
        if not node.parent:
            return None
        path.insert(0, (node.arg_key or "", node.index))
        node = node.parent
    return path


def at(node: exp.Expr, path: list[tuple[str, int | None]]) -> exp.Expr:
    for key, index in path:
        node = node.args[key] if index is None else node.args[key][index]
    return node


def _copy(value: object) -> object:
    if isinstance(value, list):
        return list(map(_copy, value))
    return value.copy() if isinstance(value, exp.Expr) else value


def _squeezed(sql: str) -> str:
    return "".join(sql.lower().split())
