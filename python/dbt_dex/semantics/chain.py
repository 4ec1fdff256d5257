"""The driving chain: from a query through each FROM clause down to a relation.

    with open as (select * from orders where status = 'open')
    select * from open left join customers using (customer_id)

The chain is the main SELECT, then that of `open`, and its table is `orders`. The query is not
meant to have the rows of `orders`, for the reason that "it has a filter".
"""

from dataclasses import dataclass

from sqlglot import exp

from dbt_dex.semantics.column_origins import definition, query_of
from dbt_dex.sql.parse import conjuncts, own_nodes
from dbt_dex.sql.spelling import sources_of


@dataclass(frozen=True)
class Chain:
    """The queries that a result takes its rows through, and the relation that they start from."""

    queries: list[exp.Expr]
    """Outermost first."""
    table: exp.Table | None
    """The relation at the end, unless the chain ends in a set operation, a function or nothing."""

    def __contains__(self, query: exp.Expr) -> bool:
        return any(each is query for each in self.queries)

    @property
    def reason(self) -> str | None:
        """Why the query is not meant to have the rows of `table`, if it is not."""
        reasons = map(reshaping, self.queries)
        return next(filter(None, reasons), None if self.table else "it has no driving relation")

    @property
    def filtered(self) -> bool:
        """Whether it keeps only some rows on purpose, beyond dropping nulls and duplicates."""
        return any(
            query.args.get("having")
            or query.args.get("limit")
            or any(_selective(query, each) for each in conjuncts(query.args.get("where")))
            for query in self.queries
        )


def follow(start: exp.Expr) -> Chain:
    """From a query, or from what stands in a FROM or a JOIN."""
    queries, source = list[exp.Expr](), start
    is_query = isinstance(start, exp.Select | exp.SetOperation) or not start.parent
    query = start if is_query else query_of(start)
    while query and all(query is not each for each in queries):
        queries.append(query)
        source = next(iter(sources_of(query)), query)
        query = query_of(source)
    if isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier) and not query:
        return Chain(queries, source)
    return Chain(queries, None)


def reshaping(query: exp.Expr) -> str | None:
    if isinstance(query, exp.SetOperation):
        return "it has a set operation"
    if not isinstance(query, exp.Select):
        return "it has no driving relation"
    if aggregates(query):
        return "it aggregates"
    clauses = {"distinct": "a DISTINCT", "qualify": "a QUALIFY", "limit": "a LIMIT"}
    clauses |= {"offset": "an OFFSET", "where": "a filter", "connect": "a CONNECT BY"}
    for clause, words in clauses.items():
        if query.args.get(clause):
            return f"it has {words}"
    for node in own_nodes(query):
        if isinstance(node, exp.TableSample) or node.args.get("sample"):
            return "it has a sample"
        if isinstance(node, exp.Pivot) or node.args.get("pivots"):
            return "it has a pivot"
        if isinstance(node, exp.Unnest | exp.Lateral | exp.Explode | exp.ExplodingGenerateSeries):
            return "it has an UNNEST or a lateral join"
    return None


def aggregates(select: exp.Expr) -> bool:
    return bool(select.args.get("group") or select.args.get("having")) or any(
        isinstance(node, exp.AggFunc) and not is_windowed(node)
        for projection in select.expressions
        for node in own_nodes(projection)
    )


def is_windowed(function: exp.Expr) -> bool:
    while isinstance(function.parent, exp.Filter | exp.IgnoreNulls | exp.WithinGroup):
        function = function.parent
    return isinstance(function.parent, exp.Window) and function.arg_key == "this"


def is_not_null(condition: exp.Expr) -> bool:
    negated = isinstance(condition, exp.Not)
    test = condition.this.unnest() if negated else condition
    is_null_test = isinstance(test, exp.Is) and isinstance(test.expression, exp.Null)
    return is_null_test and negated != bool(test.args.get("negate"))


def _selective(select: exp.Expr, condition: exp.Expr) -> bool:
    """A filter on a window's result, as `row_number = 1` is, only drops duplicates."""
    values = [definition(select, column)[1] for column in condition.find_all(exp.Column)]
    picks_one_row = any(value.find(exp.Window) for value in values)
    return bool(values) and not is_not_null(condition) and not picks_one_row
