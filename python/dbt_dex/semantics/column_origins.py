"""Follow the columns of one qualified query down to the tables that it reads."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from sqlglot import exp

from dbt_dex.semantics.facts import cte_of
from dbt_dex.sql.spelling import joins_of, sources_of

Root = tuple[str, str]
"""A table's name and a column's."""
Found = TypeVar("Found")
_KEEPS_FIRST = (
    *(exp.Paren, exp.Alias, exp.Cast, exp.Lower, exp.Upper, exp.Trim, exp.Nullif, exp.Ordered),
    *(exp.Min, exp.Max, exp.AnyValue, exp.First, exp.Last, exp.ArgMax, exp.ArgMin, exp.Filter),
    *(exp.Window, exp.FirstValue, exp.LastValue, exp.Lag, exp.Lead, exp.IgnoreNulls),
    *(exp.DateTrunc, exp.TimestampTrunc, exp.Date, exp.TsOrDsToDate, exp.Order),
)


def source_of(column: exp.Column) -> exp.Expr | None:
    """What stands in the FROM or JOIN that a column is of."""
    select = column.find_ancestor(exp.Select)
    while select and column.table:
        for source in sources_of(select):
            if source.alias_or_name == column.table:
                return source
        select = select.find_ancestor(exp.Select)
    return None


def query_of(source: exp.Expr | None) -> exp.Expr | None:
    if isinstance(source, exp.Table):
        return cte.this.unnest() if (cte := cte_of(source)) else None
    inner = source.this if isinstance(source, exp.Lateral) else source
    return inner.unnest() if isinstance(inner, exp.Subquery) else None


def outputs(query: exp.Expr, name: str) -> list[exp.Expr]:
    """What a query gives under this name: one expression for each branch of a union."""
    query = query.unnest()
    if isinstance(query, exp.Select):
        return [each.unalias() for each in query.selects if each.alias_or_name == name][:1]
    if not isinstance(query, exp.SetOperation):
        return []
    names = dict(zip(query.left.named_selects, query.right.named_selects, strict=False))
    other = name if query.args.get("by_name") else names.get(name, "")
    return outputs(query.left, name) + outputs(query.right, other) * isinstance(query, exp.Union)


def choices(value: exp.Expr) -> list[exp.Expr]:
    """The parts of which a value is always one, or nearly so, as with a cast or a `max`."""
    if isinstance(value, exp.Case):
        parts = [*(each.args["true"] for each in value.args["ifs"]), value.args.get("default")]
    elif isinstance(value, exp.If):
        parts = [value.args.get("true"), value.args.get("false")]
    elif isinstance(value, exp.Coalesce | exp.Greatest | exp.Least):
        parts = [value.this, *value.expressions]
    elif isinstance(value, exp.Query):
        parts = outputs(value, next(iter(value.named_selects), ""))
    else:
        parts = [value.this] if isinstance(value, _KEEPS_FIRST) else []
    return [part for part in parts if isinstance(part, exp.Expr)]


def outer_joins(column: exp.Column) -> list[exp.Join]:
    """The joins of its own SELECT that can put a null in place of a column."""
    source = source_of(column)
    select = source and source.parent_select
    if not (source and select):
        return []
    place = next(n for n, each in enumerate(sources_of(select)) if each is source)
    return [
        join
        for n, join in enumerate(joins_of(select), 1)
        if (n == place and join.side in ("LEFT", "FULL"))
        or (n > place and join.side in ("RIGHT", "FULL"))
    ]


class ColumnOrigins:
    """Remembers each step, so that the cost follows the size of the SQL."""

    def __init__(self) -> None:
        self._steps: dict[int, tuple[exp.Column, Root | list[exp.Expr]]] = {}

    def step(self, column: exp.Column) -> Root | list[exp.Expr]:
        """The table's column that this is, or else the expressions that define it."""
        if id(column) not in self._steps:
            self._steps[id(column)] = column, self._step(column)
        return self._steps[id(column)][1]

    def _step(self, column: exp.Column) -> Root | list[exp.Expr]:
        source = source_of(column)
        if query := query_of(source):
            return outputs(query, column.name)
        if isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier):
            return source.name, column.name
        if source:  # an UNNEST, or a function
            return [each for each in source.find_all(exp.Column) if each.table != column.table]
        select = column.find_ancestor(exp.Select)
        own = outputs(select, column.name) if select and not column.table else []
        return [each for each in own if all(part is not column for part in each.walk())]

    def walk(
        self, value: exp.Expr, parts: Callable[[exp.Expr], list[exp.Expr]]
    ) -> Iterator[exp.Expr]:
        """`value` and, through the columns' definitions, all that `parts` leads to. Each once."""
        seen, pending = {id(value)}, [value]
        while pending:
            yield (node := pending.pop())
            below = self.step(node) if isinstance(node, exp.Column) else parts(node)
            for each in below if isinstance(below, list) else ():
                if id(each) not in seen:
                    seen.add(id(each))
                    pending.append(each)

    def root(self, node: exp.Expr) -> Root | None:
        found = self.step(node) if isinstance(node, exp.Column) else None
        return found if isinstance(found, tuple) else None

    def _roots(self, nodes: Iterator[exp.Expr]) -> list[Root]:
        return sorted({root for node in nodes if (root := self.root(node))})

    def roots(self, value: exp.Expr) -> list[Root]:
        """All that a value is computed from."""
        return self._roots(self.walk(value, lambda node: list(node.find_all(exp.Column))))

    def copies(self, value: exp.Expr) -> list[Root]:
        """The columns whose values it may take."""
        return self._roots(self.walk(value, choices))

    def renamed(self, value: exp.Expr) -> list[exp.Expr]:
        """What it is behind mere renames: columns of tables, and expressions."""
        found = self.walk(value, lambda node: [node.this] * isinstance(node, exp.Paren))
        return [n for n in found if self.root(n) or not isinstance(n, exp.Column | exp.Paren)]
