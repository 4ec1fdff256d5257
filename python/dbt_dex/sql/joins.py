"""Every join of a qualified query, with what its SQL says about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from dbt_dex.sql.chain import Chain, follow
from dbt_dex.sql.flow import Flow, Readers, later_filters, readers_of, trace
from dbt_dex.sql.parse import conjuncts


@dataclass(frozen=True, eq=False)
class JoinSite:
    scope: Scope
    index: int
    readers: Readers

    @property
    def select(self) -> exp.Expr:
        return self.scope.expression

    @property
    def join(self) -> exp.Join:
        join: exp.Join = self.select.args["joins"][self.index]
        return join

    @property
    def alias(self) -> str:
        return str(self.join.this.alias_or_name)

    @cached_property
    def left_aliases(self) -> set[str]:
        items = [self.select.args["from_"], *self.select.args["joins"][: self.index]]
        return {item.this.alias_or_name for item in items}

    def side(self, column: exp.Column) -> str:
        if column.table == self.alias:
            return "right"
        if column.table in self.left_aliases:
            return "left"
        nested = column.find_ancestor(exp.Select)
        return "nested" if nested and nested is not self.select and column.table else "other"

    def sides(self, expression: exp.Expr) -> set[str]:
        return {self.side(column) for column in expression.find_all(exp.Column)} - {"nested"}

    @cached_property
    def conditions(self) -> list[exp.Expr]:
        """The ON clause, or the part of WHERE that stands for it in a comma join."""
        where = conjuncts(self.select.args.get("where"))
        return conjuncts(self.join.args.get("on")) or [
            each for each in where if self.sides(each) == {"left", "right"}
        ]

    @cached_property
    def kind(self) -> str:
        source = self.join.this
        function = isinstance(source, exp.Table) and not isinstance(source.this, exp.Identifier)
        if isinstance(source, exp.Lateral | exp.Unnest) or function:
            return "lateral"
        if self.join.method or self.join.kind in ("SEMI", "ANTI"):
            return (self.join.method or self.join.kind).lower()
        if not any(self.sides(each) >= {"left", "right"} for each in self.conditions):
            return "cross"
        return self.join.side.lower() or "inner"

    @cached_property
    def keys(self) -> list[tuple[exp.Expr, exp.Expr]]:
        """The (left, right) operands of each equality between the sides."""
        pairs = []
        for each in self.conditions:
            if isinstance(each, exp.EQ | exp.NullSafeEQ):
                for left, right in ((each.left, each.right), (each.right, each.left)):
                    if (self.sides(left), self.sides(right)) == ({"left"}, {"right"}):
                        pairs.append((left, right))
        return pairs

    @property
    def is_range(self) -> bool:
        ranges = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.NEQ, exp.Like, exp.ILike)

        def compared(conditions: list[exp.Expr]) -> set[exp.Column]:
            tests = (test for each in conditions for test in each.find_all(*ranges))
            across = (test for test in tests if self.sides(test) >= {"left", "right"})
            return {
                c for test in across for c in test.find_all(exp.Column) if c.table == self.alias
            }

        # In WHERE, only a test against both ends of an interval makes a range join.
        return bool(compared(self.conditions)) or len(compared(self.right_filters)) > 1

    @cached_property
    def _filters(self) -> list[exp.Expr]:
        own = [c for c in conjuncts(self.select.args.get("where")) if c not in self.conditions]
        return own + later_filters(self.scope, self.readers)

    @property
    def left_filters(self) -> list[exp.Expr]:
        """What the model asks of the driving rows, wherever it says so."""
        filters = self._filters + (self.conditions if self.kind == "inner" else [])
        return [each for each in filters if self.sides(each) <= {"left"}]

    @property
    def right_filters(self) -> list[exp.Expr]:
        return [
            each for each in self._filters if {"right"} <= self.sides(each) <= {"left", "right"}
        ]

    @cached_property
    def right(self) -> Chain:
        return follow(self.scope.sources.get(self.alias))

    @property
    def uses_right_columns(self) -> bool:
        return any(
            column.table == self.alias and column.find_ancestor(exp.Join) is not self.join
            for column in self.scope.columns
        ) or any(each.is_star for each in self.select.expressions)

    @cached_property
    def flow(self) -> Flow:
        return trace(self.scope, lambda column: {self.side(column)}, self.readers)

    @property
    def obstacle(self) -> str | None:
        """Why the join cannot be run on its own."""
        if self.scope.is_correlated_subquery:
            return "it is in a correlated subquery"
        if any("other" in self.sides(each) for each in self.conditions):
            return "a column of its condition cannot be traced to a side"
        return None


def join_sites(query: exp.Query) -> tuple[Chain, list[JoinSite]]:
    """The query's driving chain, and its joins in the order that they run."""
    scopes = traverse_scope(query)
    readers = readers_of(scopes)

    def sites() -> Iterator[JoinSite]:
        for scope in scopes:
            if scope.expression.args.get("from_"):
                for index in range(len(scope.expression.args.get("joins") or [])):
                    yield JoinSite(scope, index, readers)

    return follow(scopes[-1] if scopes else None), list(sites())
