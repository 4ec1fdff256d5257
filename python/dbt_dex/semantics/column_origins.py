"""The one walker of a bound query: what each name stands for, down to the tables that it reads.

    with paid as (select p.cents / 100 as amount, p.id as payment_id from payments as p)
    select x.amount, x.payment_id from paid as x

`source_of(x.amount)` is `paid as x`, and `query_of` that is the CTE's SELECT, whose `outputs` for
the name are `p.cents / 100`. So its `roots` are `payments.cents`, of which it is no copy. The
`definition` of `x.payment_id` is the table `payments` and its column `id`.
"""

from collections.abc import Callable, Iterator

from sqlglot import exp

from dbt_dex.sql.spelling import joins_of, sources_of

Root = tuple[str, str]
"""A table's name and a column's."""
_KEEPS_FIRST = (
    *(exp.Paren, exp.Alias, exp.Cast, exp.Lower, exp.Upper, exp.Trim, exp.Nullif, exp.Ordered),
    *(exp.Min, exp.Max, exp.AnyValue, exp.First, exp.Last, exp.ArgMax, exp.ArgMin, exp.Filter),
    *(exp.Window, exp.FirstValue, exp.LastValue, exp.Lag, exp.Lead, exp.IgnoreNulls),
    *(exp.DateTrunc, exp.TimestampTrunc, exp.Date, exp.TsOrDsToDate, exp.Order),
)


def visible_sources(node: exp.Expr | None) -> Iterator[exp.Expr]:
    """What stands in each FROM and JOIN that a column at this place can be of, nearest first."""
    below = None
    while node:
        if isinstance(node, exp.Select) and not isinstance(below, exp.With):
            yield from sources_of(node)
        below, node = node, node.parent


def source_named(place: exp.Expr, alias: str) -> exp.Expr | None:
    return next((each for each in visible_sources(place) if each.alias_or_name == alias), None)


def source_of(column: exp.Column) -> exp.Expr | None:
    """What stands in the FROM or JOIN that a column is of."""
    return source_named(column, column.table) if column.table else None


def cte_of(table: exp.Table) -> exp.CTE | None:
    """The CTE that a table names. Unless they are recursive, a CTE sees only those before it."""
    node: exp.Expr | None = table
    inside, name = None, table.name
    while node and not table.db:
        if isinstance(node, exp.CTE):
            inside = node
        if ctes := node.args.get("with_"):
            for cte in ctes.expressions:
                if cte is inside and not ctes.recursive:
                    break
                if isinstance(cte, exp.CTE) and cte.alias == name:
                    return cte
        node = node.parent
    return None


def query_of(source: exp.Expr | None) -> exp.Expr | None:
    """The query behind a source: that of a CTE, a derived table or a lateral one."""
    if isinstance(source, exp.Table):
        return cte.this.unnest() if (cte := cte_of(source)) else None
    inner = source.this if isinstance(source, exp.Lateral) else source
    return inner.unnest() if isinstance(inner, exp.Subquery) else None


def output_names(query: exp.Expr) -> list[str]:
    return query.named_selects if isinstance(query, exp.Query) else []


def renames(query: exp.Expr, reader: exp.Expr) -> dict[str, str]:
    """The name that each column of a query has in a union of it, or in a source that reads it."""
    names = output_names(query)
    if not isinstance(reader, exp.SetOperation):
        listed = reader.alias_column_names
    elif reader.args.get("by_name") or "*" in names + reader.named_selects:
        listed = []
    else:
        listed = reader.named_selects
    return dict(zip(names, listed + names[len(listed) :], strict=False))


def inner_name(query: exp.Expr, reader: exp.Expr, name: str) -> str:
    """The reverse of `renames`, for one column."""
    if isinstance(reader, exp.SetOperation) or reader.alias_column_names:
        return next((old for old, new in renames(query, reader).items() if new == name), name)
    return name


def outputs(query: exp.Expr, name: str) -> list[exp.Expr]:
    """What a query gives under this name: one expression for each branch of a union."""
    query = query.unnest()
    if isinstance(query, exp.Select):
        return next(([each.unalias()] for each in query.selects if each.alias_or_name == name), [])
    if not isinstance(query, exp.SetOperation):
        return []
    found = outputs(query.left, name)
    if isinstance(query, exp.Union):
        found += outputs(query.right, inner_name(query.right, query, name))
    return found


def definition(select: exp.Expr, column: exp.Column) -> tuple[exp.Expr | None, exp.Expr]:
    """Follow a column through renames to the table that holds it or the query that computes it."""
    while query := query_of(source := source_named(select, column.table)):
        assert source
        name = inner_name(query, source, column.name)
        found = outputs(query, name) if isinstance(query, exp.Select) else []
        value = found[0] if found else column
        if value is column or not isinstance(value, exp.Column):
            return query, value
        select, column = query, value
    return source, column


def branches(value: exp.Expr) -> list[exp.Expr]:
    """The results that a CASE or an IF chooses between."""
    parts = []
    if isinstance(value, exp.Case):
        parts = [*(each.args["true"] for each in value.args["ifs"]), value.args.get("default")]
    elif isinstance(value, exp.If):
        parts = [value.args.get("true"), value.args.get("false")]
    return [part for part in parts if isinstance(part, exp.Expr)]


def choices(value: exp.Expr) -> list[exp.Expr]:
    """The parts of which a value is always one, or nearly so, as with a cast or a `max`."""
    if isinstance(value, exp.Coalesce | exp.Greatest | exp.Least):
        return [value.this, *value.expressions]
    if isinstance(value, exp.Query):
        return outputs(value, next(iter(value.named_selects), ""))
    if isinstance(value, _KEEPS_FIRST) and isinstance(value.this, exp.Expr):
        return [value.this]
    return branches(value)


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
    """The tables' columns behind values. It remembers each step, so cost follows the SQL's size."""

    def __init__(self) -> None:
        self._steps: dict[int, tuple[exp.Column, Root | list[exp.Expr]]] = {}

    def step(self, column: exp.Column) -> Root | list[exp.Expr]:
        """The table's column that this is, or else the expressions that define it."""
        if id(column) not in self._steps:
            self._steps[id(column)] = column, self._step(column)
        return self._steps[id(column)][1]

    def _step(self, column: exp.Column) -> Root | list[exp.Expr]:
        source = source_of(column)
        if source and (query := query_of(source)):
            return outputs(query, inner_name(query, source, column.name))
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

    def renamed(
        self, value: exp.Expr, wrappers: tuple[type[exp.Expr], ...] = (exp.Paren,)
    ) -> list[exp.Expr]:
        """What it is behind mere renames: columns of tables, and expressions."""
        found = self.walk(value, lambda node: [node.this] if isinstance(node, wrappers) else [])
        return [n for n in found if self.root(n) or not isinstance(n, (exp.Column, *wrappers))]

    def only_root(self, value: exp.Expr) -> Root | None:
        """The one column that it is, but for renames and casts."""
        found = self.renamed(value, (exp.Paren, exp.Cast))
        return self.root(found[0]) if len(found) == 1 else None
