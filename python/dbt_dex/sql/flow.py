"""What the rest of a query does with the rows that leave one of its joins."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.optimizer.scope import Scope

from dbt_dex.sql.chain import aggregates, is_windowed, picks_one_row
from dbt_dex.sql.parse import conjuncts, own_nodes

Readers = dict[int, list[tuple[Scope, str | None]]]
"""For each query, by `id`: the scopes that read it, and under which alias (None in a union)."""
Sides = Callable[[exp.Column], set[str]]
"""Where a column's value comes from: `left` or `right` of the join, or `other`."""


@dataclass
class Flow:
    summed: str | None = None
    """A column of the driving side that is added up after the join."""
    counted: bool = False
    """Whether any later aggregate grows with repeated rows."""
    outputs: dict[str, set[str]] = field(default_factory=dict)
    """The sides of each output column. Empty if the rows are grouped or de-duplicated first."""


def readers_of(scopes: list[Scope]) -> Readers:
    readers: Readers = defaultdict(list)
    for scope in scopes:
        for alias, (_, source) in scope.selected_sources.items():
            if isinstance(source, Scope):
                readers[id(source.expression)].append((scope, alias))
        if isinstance(scope.expression, exp.SetOperation):
            for branch in (scope.expression.this, scope.expression.expression):
                readers[id(branch.unnest())].append((scope, None))
    return readers


def trace(scope: Scope, sides: Sides, readers: Readers, flow: Flow | None = None) -> Flow:
    flow, select = flow or Flow(), scope.expression
    assert isinstance(select, exp.Select)
    if any(picks_one_row(scope, each) for each in conjuncts(select.args.get("where"))):
        return flow
    for function in (node for each in select.selects for node in own_nodes(each)):
        additive = isinstance(function, exp.Sum | exp.Avg | exp.Count)
        if additive and not isinstance(function.this, exp.Distinct):
            flow.counted |= not is_windowed(function)
            values = [c for c in function.find_all(exp.Column) if not _in_condition(c, function)]
            measure = not isinstance(function, exp.Count) and values
            if measure and _sides_of(function, sides) == {"left"}:
                flow.summed = flow.summed or values[0].name
    if not (aggregates(select) or select.args.get("distinct") or select.args.get("qualify")):
        outputs = {each.alias_or_name: _sides_of(each, sides) for each in select.selects}
        _pass_on(scope, outputs, readers, flow)
    return flow


def _pass_on(scope: Scope, outputs: dict[str, set[str]], readers: Readers, flow: Flow) -> None:
    if scope.is_root:
        flow.outputs = outputs
    for reader, alias in readers[id(scope.expression)]:
        query = reader.expression
        if isinstance(query, exp.SetOperation) and not query.args.get("distinct"):
            by_position = dict(zip(query.named_selects, outputs.values(), strict=False))
            _pass_on(reader, outputs if query.args.get("by_name") else by_position, readers, flow)
        elif isinstance(query, exp.Select):

            def sides(column: exp.Column, alias: str | None = alias) -> set[str]:
                return outputs.get(column.name, {"other"}) if column.table == alias else {"other"}

            trace(reader, sides, readers, flow)


def _sides_of(expression: exp.Expr, sides: Sides) -> set[str]:
    found = {side for column in expression.find_all(exp.Column) for side in sides(column)}
    return found | {"other"} if expression.find(exp.Window) else found


def _in_condition(node: exp.Expr, top: exp.Expr) -> bool:
    while node is not top and node.parent:
        if isinstance(node.parent, exp.If | exp.Case) and node.arg_key == "this":
            return True
        node = node.parent
    return False


def later_filters(scope: Scope, readers: Readers) -> list[exp.Expr]:
    """The filters that the only reader of a query applies, in terms of that query's own sources."""
    select, found = scope.expression, []
    if len(readers[id(select)]) != 1 or not isinstance(select, exp.Select):
        return []
    [(reader, alias)] = readers[id(select)]
    values = {each.alias_or_name: each.unalias() for each in select.selects}
    for condition in conjuncts(reader.expression.args.get("where")) + later_filters(
        reader, readers
    ):
        columns = list(condition.find_all(exp.Column))
        if columns and all(c.table == alias and c.name in values for c in columns):
            rewritten = condition.transform(
                lambda node: exp.paren(values[node.name]) if isinstance(node, exp.Column) else node
            )
            if not rewritten.find(exp.AggFunc, exp.Window):
                found.append(rewritten)
    return found
