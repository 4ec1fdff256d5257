"""The driving chain: from a query through each FROM clause down to a relation."""

from dataclasses import dataclass

from sqlglot import exp
from sqlglot.optimizer.scope import Scope

from dbt_dex.sql.parse import conjuncts, own_nodes

Source = Scope | exp.Table


@dataclass(frozen=True)
class Chain:
    scopes: list[Scope]
    """Outermost first."""
    table: exp.Table | None
    """The relation at the end, unless the chain ends in a set operation, a function or nothing."""

    @property
    def reason(self) -> str | None:
        """Why the query is not meant to have the rows of `table`, if it is not."""
        reasons = (reshaping(scope.expression) for scope in self.scopes)
        return next(filter(None, reasons), None if self.table else "it has no driving relation")

    @property
    def filtered(self) -> bool:
        """Whether it keeps only some rows on purpose, beyond dropping nulls and duplicates."""
        return any(
            scope.expression.args.get("having")
            or scope.expression.args.get("limit")
            or any(_selective(scope, c) for c in conjuncts(scope.expression.args.get("where")))
            for scope in self.scopes
        )


def follow(source: Source | None) -> Chain:
    scopes: list[Scope] = []
    while isinstance(source, Scope) and source not in scopes:
        scopes.append(source)
        start = source.expression.unnest().args.get("from_")
        source = source.sources.get(start.this.alias_or_name) if start else None
    table = source if isinstance(source, exp.Table) else None
    return Chain(scopes, table if table and isinstance(table.this, exp.Identifier) else None)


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


def definition(scope: Scope, column: exp.Column) -> tuple[Source | None, exp.Expr]:
    """Follow a column through renames to the table that holds it or the scope that computes it."""
    while isinstance(source := scope.sources.get(column.table), Scope):
        selects = source.expression.selects if isinstance(source.expression, exp.Select) else []
        found = next((s.unalias() for s in selects if s.alias_or_name == column.name), None)
        if not isinstance(found, exp.Column):
            return source, found or column
        scope, column = source, found
    return source, column


def picks_one_row(scope: Scope, condition: exp.Expr) -> bool:
    """Whether a filter is on a window's result, as `row_number = 1` is."""
    columns = condition.find_all(exp.Column)
    return any(definition(scope, column)[1].find(exp.Window) for column in columns)


def is_not_null(condition: exp.Expr) -> bool:
    negated = isinstance(condition, exp.Not)
    test = condition.this.unnest() if negated else condition
    is_null_test = isinstance(test, exp.Is) and isinstance(test.expression, exp.Null)
    return is_null_test and negated != bool(test.args.get("negate"))


def _selective(scope: Scope, condition: exp.Expr) -> bool:
    has_column = condition.find(exp.Column) is not None
    return has_column and not is_not_null(condition) and not picks_one_row(scope, condition)
