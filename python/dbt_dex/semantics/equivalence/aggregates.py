"""Aggregates, windows and limits, as values that sum up a bag of rows.

`sum(x)` is null if no row has an `x`, and else their total. `rank()` is one more than the count of
the partition's rows that come before. `row_number()` also counts the tied rows that an unknown rule
puts first, so it equals `rank()` only where there can be no tie.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.core.memo import remembered_tree
from dbt_dex.semantics.equivalence import bags
from dbt_dex.semantics.equivalence.datatypes import (
    BOOLEAN,
    DOUBLE,
    EXACT,
    EXACT_KINDS,
    NUMBER_KINDS,
    WHOLE,
    signature,
)
from dbt_dex.semantics.equivalence.operators import Operators
from dbt_dex.semantics.equivalence.syntax import Unread, has_only, require_only, spelled
from dbt_dex.semantics.equivalence.values import (
    FALSE,
    TRUE,
    Bag,
    Value,
    all_of,
    all_same,
    any_of,
    applied,
    call,
    choose,
    holds,
    is_null,
    is_present,
    negated,
    null,
    number,
    retyped,
    same,
    substitution,
)

Read = Callable[[exp.Expr], Value]
ONE = number(1, WHOLE)
WRAPPERS = (exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)
_EXTREMES: dict[type, str] = {
    exp.Min: "min",
    exp.Max: "max",
    exp.LogicalAnd: "min",
    exp.LogicalOr: "max",
}
_SKIP_NULLS = (
    *(exp.Count, exp.Sum, exp.Avg, exp.Median, exp.Stddev, exp.StddevPop, exp.StddevSamp),
    *(exp.Variance, exp.VariancePop, *_EXTREMES),
)
"""These depend neither on the order of rows nor on rows with a null."""


class SortKey(NamedTuple):
    """One expression of an ORDER BY."""

    value: Value
    is_descending: bool
    has_nulls_first: bool

    def as_value(self) -> Value:
        return call("call", f"sorted {self[1:]}", EXACT, [self.value])


def sort_keys(order: exp.Expr | None, read: Read) -> list[SortKey]:
    keys = []
    for each in order.expressions if order else []:
        require_only(each, "this", "desc", "nulls_first")
        flags = bool(each.args.get("desc")), bool(each.args.get("nulls_first"))
        keys.append(SortKey(read(each.this), *flags))
    return keys


def count(rows: Bag) -> Value:
    return bags.summary("total", WHOLE, rows.giving([ONE]))


@remembered_tree
def contents(rows: Bag) -> Value:
    """A value that stands for the whole bag."""
    return bags.summary("bag", signature("other", [each.type for each in rows.outputs]), rows)


def _plain(node: exp.Expr) -> tuple[exp.Expr, exp.Expr | None] | None:
    """An aggregate of `_SKIP_NULLS` with one argument, and its FILTER."""
    condition = None
    if isinstance(node, exp.Filter):
        node, condition = node.this, node.expression.this
    if type(node) not in _SKIP_NULLS or not has_only(node, "this", "big_int"):
        return None
    is_distinct = isinstance(node.this, exp.Distinct)
    arguments = node.this.expressions if is_distinct else [node.this]
    is_one = len(arguments) == 1 and not isinstance(arguments[0], exp.Order | exp.Tuple | None)
    return (node, condition) if is_one else None


def aggregate(node: exp.Expr, rows: Bag, read: Read, operators: Operators) -> Value:
    if not (plain := _plain(node)):
        return _unknown(node, rows, read, [])
    function, condition = plain
    if condition:
        rows = rows.where(operators.cast(read(condition), BOOLEAN))
    is_distinct = isinstance(function.this, exp.Distinct)
    argument = function.this.expressions[0] if is_distinct else function.this
    is_star = isinstance(argument, exp.Star) and has_only(argument)
    value = ONE if is_star else operators.as_column(read(argument))
    if isinstance(function, exp.LogicalAnd | exp.LogicalOr):
        value = operators.cast(value, BOOLEAN)
    if op := _EXTREMES.get(type(function)):
        return _extreme(op, rows, value)
    rows = rows.giving([value]).where(is_present(value))
    is_empty = negated(bags.exists(rows))
    rows = bags.distinct(rows) if is_distinct else rows
    if isinstance(function, exp.Count):
        return retyped(count(rows), operators.types.bigint)
    if isinstance(function, exp.Sum) and value.type.kind in EXACT_KINDS:
        total = bags.summary("total", WHOLE if value.type.kind == "whole" else EXACT, rows)
        kind = operators.types.of_sum(value.type)
        return choose(is_empty, null(kind), retyped(total, kind))
    is_number = value.type.kind in NUMBER_KINDS
    is_mean = isinstance(function, exp.Avg) and is_number and operators.dialect == "duckdb"
    kind = (
        DOUBLE if is_mean or value.type == DOUBLE else signature("other", function.key, value.type)
    )
    op = "strict" if is_number and isinstance(function, exp.Sum | exp.Avg) else "call"
    return choose(is_empty, null(kind), call(op, function.key, kind, [contents(rows)]))


def _extreme(op: str, rows: Bag, value: Value) -> Value:
    if value.op == op:  # the least of each group's least is the least of all
        inner = bags.opened(value)
        return _extreme(op, rows.times(inner), inner.outputs[0])
    return bags.summary(op, value.type, bags.as_set(rows.giving([value]).where(is_present(value))))


def _unknown(node: exp.Expr, rows: Bag, read: Read, current: Sequence[Value]) -> Value:
    """A function that may depend on the order of the rows, and on which is the `current` one."""
    operands: list[exp.Expr] = []
    names = []
    while isinstance(node, (exp.Window, *WRAPPERS)):
        names.append(spelled(node, operands, without=["this", "partition_by"]))
        node = node.this
    counts_rows = isinstance(node, exp.Count) and isinstance(node.this, exp.Star)
    names.append(spelled(node, None if counts_rows else operands))
    values = [read(each) for each in operands]
    constants = [each.detail for each in values if each.op == "constant"]
    kind = signature("other", names, [each.type for each in values], constants)
    whole = contents(rows.giving([*values, *rows.order, *bags.identity(rows)]))
    return call("call", str(names), kind, [whole, *current])


class Partition:
    """The rows that share a window's partition with the current one of `rows`."""

    def __init__(
        self, rows: Bag, keys: Sequence[Value], order: Sequence[SortKey], operators: Operators
    ) -> None:
        others = rows.renamed()
        self._rows = rows
        self._order = [key._replace(value=operators.sortable(key.value)) for key in order]
        self.of_other = substitution(dict(zip(rows.variables, others.variables, strict=True)))
        self.others = others.where(all_same(keys, map(self.of_other, keys)))

    def is_before(self, if_tied: Value) -> Value:
        found = if_tied
        for mine, is_descending, has_nulls_first in reversed(self._order):
            other = self.of_other(mine)
            is_less = applied("less", BOOLEAN, [mine, other] if is_descending else [other, mine])
            empty, filled = (other, mine) if has_nulls_first else (mine, other)
            by_null = all_of([is_null(empty), is_present(filled)])
            found = any_of([holds(is_less), by_null, all_of([same(mine, other), found])])
        return found

    def is_current(self) -> Value:
        mine = bags.identity(self._rows)
        return all_same(mine, map(self.of_other, mine))

    def wins_tie(self) -> Value:
        mine = [*bags.identity(self._rows), *self._rows.order]
        is_first = call("call", "comes first", BOOLEAN, [*map(self.of_other, mine), *mine])
        return all_of([negated(self.is_current()), holds(is_first)])

    def place(self, shares_ties: bool = False) -> Value:
        before = self.others.where(self.is_before(FALSE if shares_ties else self.wins_tie()))
        return applied("add", WHOLE, [count(before), ONE])


def window(node: exp.Window, rows: Bag, read: Read, operators: Operators) -> Value:
    require_only(node, "this", "partition_by", "order", "spec", "over")
    order = sort_keys(node.args.get("order"), read)
    keys = [read(each) for each in node.args.get("partition_by") or []]
    partition = Partition(rows, keys, order, operators)
    function, frame = node.this, _frame(node)

    def read_other(each: exp.Expr) -> Value:
        return partition.of_other(read(each))

    if isinstance(function, exp.RowNumber | exp.Rank) and has_only(function):
        return retyped(partition.place(isinstance(function, exp.Rank)), operators.types.bigint)
    if not (frame and _plain(function)):
        return _unknown(node, partition.others, read_other, bags.identity(rows))
    members = partition.others
    if frame != "all":
        by_row = any_of([partition.is_current(), partition.wins_tie()])
        members = members.where(partition.is_before(by_row if frame == "rows" else TRUE))
    return aggregate(function, members, read_other, operators)


def _frame(node: exp.Window) -> str | None:
    """`all`, or `rows` or `range` from the first row to the current one."""
    if not (spec := node.args.get("spec")):
        return "range"
    ends = [str(spec.args.get(key) or "") for key in ("start", "start_side", "end", "end_side")]
    words, kind = " ".join(ends).lower().split(), spec.text("kind").lower()
    if spec.args.get("exclude") or kind not in ("rows", "range"):
        return None
    if words[:2] != ["unbounded", "preceding"]:
        return None
    if words[2:] == ["unbounded", "following"]:
        return "all"
    return kind if words[2:] in ([], ["current", "row"]) else None


def limited(node: exp.Expr, rows: Bag, order: Sequence[SortKey], operators: Operators) -> Bag:
    """After the query's LIMIT and OFFSET."""
    limit, offset = node.args.get("limit"), node.args.get("offset")
    if not (limit or offset):
        return rows
    place = Partition(rows, [], order, operators).place()
    skipped = _amount(offset) if offset else 0
    if skipped:
        rows = rows.where(applied("less", BOOLEAN, [number(skipped, WHOLE), place]))
    if limit:
        end = number(skipped + _amount(limit) + 1, WHOLE)
        rows = rows.where(applied("less", BOOLEAN, [place, end]))
    return rows


def _amount(clause: exp.Expr) -> int:
    require_only(clause, "expression", "count", "direction", "limit_options")
    if options := clause.args.get("limit_options"):
        require_only(options, "rows")
    amount = clause.args.get("expression") or clause.args.get("count")
    if not (isinstance(amount, exp.Literal) and amount.is_int):
        raise Unread("a limit that is no plain number")
    return int(amount.name)
