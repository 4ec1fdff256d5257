"""Find the places where a defect can go, and write the SQL with one planted."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sqlglot import exp

from dbt_dex.analysis.positions import first_line
from dbt_dex.commands.mutate.align import aligned
from dbt_dex.commands.mutate.operators import FETCHED, OPERATORS, Operator, name_of, quoted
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


class Variant:
    """One compilation of a model: for a full refresh, an incremental run or a unit test."""

    def __init__(
        self, sql: str, dialect: str | None, source: str = "", fetched: Collection[str] = ()
    ) -> None:
        """`source` is the model's Jinja. No description quotes a text that is in `fetched`."""
        self.original, self.dialect, self.source = sql, dialect, source
        self.query = parse(sql, dialect)
        self.fetched = (
            [leaf for leaf in leaves(self.query) if leaf.name in fetched] if fetched else []
        )
        for leaf in self.fetched:
            leaf.meta[FETCHED] = True
        self._aligned: dict[Variant, dict[int, exp.Expr]] = {}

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
        node = self._aligned[origin].get(id(defect.node))
        if node is None:
            return None
        # Two texts that both stand in the file are two branches of an `if`, however alike.
        texts = {_squeezed(each.sql(self.dialect, comments=False)) for each in (defect.node, node)}
        if len(texts) == 2 and all(text in _squeezed(origin.source) for text in texts):
            return None
        return replace(defect, node=node)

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


def _squeezed(sql: str) -> str:
    return "".join(sql.lower().split())
