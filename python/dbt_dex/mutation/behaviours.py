"""The behaviour that a defect breaks. One test protects one, and kills as many of its defects as
a few rows can: ten columns that default to 0 are one behaviour, and so are the branches of a CASE.
"""

from typing import Literal, NamedTuple

from sqlglot import exp

from dbt_dex.mutation.variant import Defect
from dbt_dex.sql.parse import conjuncts

Kind = Literal[
    "unmatched",
    "match",
    "filter",
    "pick",
    "duplicates",
    "default",
    "total",
    "split",
    "window",
    "value",
]
_FILTERS = (exp.Where, exp.Having, exp.Qualify)


class Behaviour(NamedTuple):
    """Equal for the defects that one test may be about."""

    kind: Kind
    place: object
    most: int = 24
    """The defects that one test is made for."""

    @property
    def is_about_rows(self) -> bool:
        return self.kind in ("unmatched", "match", "filter", "pick", "duplicates")


def behaviour_of(defect: Defect) -> Behaviour:
    node, operator = defect.node, defect.operator.name
    if isinstance(node, exp.Join):
        return Behaviour("unmatched", "kept" if node.side else id(node))
    if operator in ("union_swapped", "distinct_dropped"):
        return Behaviour("duplicates", id(node))
    if picking := pick_of(node):
        return Behaviour("pick", id(picking))
    holder = node.find_ancestor(exp.Join, *_FILTERS, exp.Select, exp.Filter)
    if isinstance(holder, exp.Join):
        is_lookup = all(isinstance(each, exp.EQ) for each in conjuncts(holder.args.get("on")))
        is_lookup &= bool(holder.side)
        return (
            Behaviour("match", id(holder.parent), 3)
            if is_lookup
            else Behaviour("match", id(holder))
        )
    if isinstance(holder, _FILTERS) and not isinstance(holder.parent, exp.Filter):
        return Behaviour("filter", id(holder))
    item, select = item_of(node), id(node.parent_select)
    is_whole = isinstance(node, exp.Coalesce) and item.unalias().unnest() is node
    if is_whole and not node.expressions[-1].find(exp.Column):
        return Behaviour("default", node.expressions[-1])
    if window := window_of(node):
        keys = (*window.args.get("partition_by", ()), window.args.get("order"))
        return Behaviour("window", (select, type(window.this), keys))
    if total := total_of(node):
        return Behaviour("split" if total.find(exp.Case, exp.If, exp.Where) else "total", select)
    return Behaviour("value", (select, tuple(each.key for each in item.walk())))


def keeps_unmatched(defect: Defect) -> bool:
    return isinstance(defect.node, exp.Join) and bool(defect.node.side)


def deciding(node: exp.Expr) -> exp.Expr | None:
    """The whole condition that a node is or is part of, in a CASE, a clause or a flag."""
    if isinstance(node, exp.If):
        return None if node.parent and node.parent.args.get("this") else node.this
    found: exp.Expr | None = None
    part = node
    while part.parent and not isinstance(part, exp.Query | exp.Join):
        if isinstance(part, exp.Predicate | exp.Connector | exp.Not):
            found = part
        found = part if isinstance(part.parent, (exp.Join, *_FILTERS)) else found
        if isinstance(part.parent, (exp.If, *_FILTERS)) and found:
            break
        part = part.parent
    return found


def controls(defect: Defect) -> list[tuple[exp.Expr, bool]]:
    """The conditions that a test of it should be seen to turn on, each with a constant.

    A count of paid orders needs an unpaid one too, although no defect asks for it.
    """
    node = defect.node
    tests = [] if isinstance(node, exp.Join) else [deciding(node)]
    if isinstance(node, exp.AggFunc):
        tests += [deciding(each) for each in node.find_all(exp.If)]
    found = [each for each in tests if each and not each.find(exp.Window, exp.Query)]
    in_join = bool(found) and found[0].arg_key == "on"
    return [(each, holds) for each in found for holds in ([False] if in_join else [False, True])]


def window_of(node: exp.Expr) -> exp.Window | None:
    """The window that it is or is part of, or whose number a flag compares with 1."""
    if isinstance(node, exp.Literal) and isinstance(node.parent, exp.EQ):
        beside = node.parent.this.unnest()
        if isinstance(beside, exp.Window) and is_first(beside):
            return beside
    return node if isinstance(node, exp.Window) else node.find_ancestor(exp.Window)


def is_first(window: exp.Window) -> bool:
    test = window.find_ancestor(exp.EQ, exp.Select)
    return isinstance(test, exp.EQ) and _numbering(test) is window


def join_of(node: exp.Expr) -> exp.Join | None:
    item = item_of(node)
    return item if isinstance(item, exp.Join) else None


def item_of(node: exp.Expr) -> exp.Expr:
    """The item of a select list, or the clause, that a node is part of."""
    while node.parent and not isinstance(node.parent, exp.Query):
        node = node.parent
    return node


def total_of(node: exp.Expr) -> exp.Expr | None:
    """The aggregate that it is or is part of, with any FILTER."""
    found: exp.Expr | None = node
    while found and not isinstance(found, exp.AggFunc | exp.Filter):
        found = found.parent
    return found.parent if found and isinstance(found.parent, exp.Filter) else found


def pick_of(node: exp.Expr) -> exp.Expr | None:
    """The window or the ORDER BY that chooses which rows stay, if the node is about that."""
    order = node.find_ancestor(exp.Order, exp.Select)
    if isinstance(order, exp.Order) and isinstance(order.parent, exp.Select):
        return order
    clauses = node.root().find_all(exp.Where, exp.Qualify)
    for condition in (each for clause in clauses for each in conjuncts(clause.this)):
        window = _numbering(condition)
        if window and any(each is node for part in (condition, window) for each in part.walk()):
            return window
    return None


def _numbering(node: exp.Expr) -> exp.Window | None:
    """The `row_number` or `rank` that a condition compares with 1, also by way of a flag."""
    if isinstance(node, exp.Column):
        return next(filter(None, (_numbering(v) for v in _named(node) if v.find(exp.Window))), None)
    if not (isinstance(node, exp.EQ | exp.LTE) and node.right.is_int and node.right.name == "1"):
        return None
    window = next((v for v in [node.left, *_named(node.left)] if isinstance(v, exp.Window)), None)
    is_rank = window and isinstance(window.this, exp.RowNumber | exp.Rank | exp.DenseRank)
    return window if is_rank else None


def _named(column: exp.Expr) -> list[exp.Expr]:
    """The values that have its name, the nearest above it first."""
    start = column.this.meta.get("start", 0) if isinstance(column, exp.Column) else 0
    items = [each for each in column.root().find_all(exp.Alias) if each.alias == column.name]
    items.sort(key=lambda each: abs(start - each.args["alias"].meta.get("start", 0)))
    return [each.this.unnest() for each in items]
