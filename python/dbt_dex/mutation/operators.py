"""The defects. Each operator looks at one node and yields the edits that it can make there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from dbt_dex.semantics.chain import is_windowed
from dbt_dex.semantics.null_filters import drops_unmatched
from dbt_dex.sql.edits import Change
from dbt_dex.sql.leaves import leaves
from dbt_dex.sql.parse import INLINED, conjuncts

Edits = Iterator[tuple[str, Change] | tuple[str, Change, exp.Expr]]
"""The defect in words, and a function that plants it in a copy of the node, or of a given part.

The function takes all that it needs from its argument, which may be from another compilation.
"""
FETCHED = "dex_fetched"
"""In a node's `meta`: its text may be a value from the warehouse."""
HIDDEN = "?"
TYPE = "dex_type"
"""In a column's `meta`: the type that its name has in the relations upstream."""
NULLS_FOLLOW = "dex_nulls_follow"
"""In an ordering's `meta`: to reverse it also moves the nulls, in this dialect."""


@dataclass(frozen=True)
class Operator:
    """One kind of defect, and the kinds of node that it looks at."""

    name: str
    kinds: tuple[type[exp.Expr], ...]
    edits: Callable[[Any], Edits]
    caught_by: str


OPERATORS: list[Operator] = []


def operator(*kinds: type[exp.Expr], caught_by: str) -> Callable[[Callable[[Any], Edits]], None]:
    return lambda edits: OPERATORS.append(Operator(edits.__name__, kinds, edits, caught_by))


def quoted(node: exp.Expr) -> str:
    """Short SQL that reads the same whichever relations, or fixtures, the model is compiled for."""
    node = node.copy()
    for leaf in [each for each in leaves(node) if each.meta.get(FETCHED)]:
        leaf.set("this", HIDDEN)
    for table in node.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier):
            table.set("this", exp.to_identifier(table.name.removeprefix(INLINED)))
            table.set("db", None)
            table.set("catalog", None)
    text = " ".join(node.sql(comments=False, copy=False, normalize_functions="lower").split())
    return f"`{text if len(text) <= 80 else text[:77] + '...'}`"


def name_of(identifier: exp.Expr) -> str:
    return HIDDEN if identifier.meta.get(FETCHED) else identifier.name


def _becomes(kind: type[exp.Expr]) -> Change:
    def plant(node: exp.Expr) -> None:
        node.replace(kind(**{k: value for k, value in node.args.items() if k in kind.arg_types}))

    return plant


_BOUNDARIES: dict[type[exp.Expr], tuple[type[exp.Expr], str]] = {
    exp.GT: (exp.GTE, "includes"),
    exp.LT: (exp.LTE, "includes"),
    exp.GTE: (exp.GT, "excludes"),
    exp.LTE: (exp.LT, "excludes"),
}


@operator(*_BOUNDARIES, exp.Between, caught_by="a unit test with a value on the boundary")
def boundary(node: exp.Expr) -> Edits:
    if isinstance(node, exp.Between):

        def plant(n: exp.Between) -> None:
            low = exp.GTE(this=n.this.copy(), expression=n.args["low"])
            n.replace(exp.paren(exp.and_(low, exp.LT(this=n.this, expression=n.args["high"]))))

        yield f"{quoted(node)} excludes its upper bound", plant
    elif node.find(exp.Column):
        kind, effect = _BOUNDARIES[type(node)]
        yield f"{quoted(node)} {effect} its boundary", _becomes(kind)


def _predicates(clause: exp.Expr | None) -> list[exp.Expr]:
    return [each for each in conjuncts(clause) if each.find(exp.Column)]


@operator(exp.Where, exp.Having, exp.Qualify, caught_by="a unit test with a row to filter out")
def predicate_removed(node: exp.Expr) -> Edits:
    for each in _predicates(node):
        yield f"the filter {quoted(each)} is missing", _left_out, each


@operator(exp.Where, exp.Having, exp.Qualify, caught_by="a row count, or a unit test")
def predicate_negated(node: exp.Expr) -> Edits:
    for each in _predicates(node):
        yield f"the filter {quoted(each)} is inverted", lambda n: n.replace(exp.not_(n)), each


def _left_out(condition: exp.Expr) -> None:
    while isinstance(condition.parent, exp.Paren):
        condition = condition.parent
    if isinstance(holder := condition.parent, exp.And):
        holder.replace(holder.left if condition is holder.right else holder.right)
    elif isinstance(holder, exp.Where | exp.Having | exp.Qualify):
        holder.pop()
    else:
        condition.replace(exp.true())


@operator(exp.And, exp.Or, caught_by="a unit test with a row that meets only one condition")
def and_or_swapped(node: exp.Connector) -> Edits:
    # OR between join conditions is a near cross join: slow, and no mistake that people make.
    in_join = isinstance(node.find_ancestor(exp.Join, exp.Select, exp.Case), exp.Join)
    if node.left != node.right and node.right.find(exp.Column):
        if isinstance(node, exp.Or):
            yield f"AND stands for the OR before {quoted(node.right)}", _becomes(exp.And)
        elif not in_join:
            yield f"OR stands for the AND before {quoted(node.right)}", _becomes(exp.Or)


@operator(exp.Join, caught_by="dex.row_population, or a unit test with an unmatched row")
def join_type(node: exp.Join) -> Edits:
    matched = node.args.get("using") or (node.args.get("on") or exp.true()).find(exp.Column)
    if not matched or node.method or node.kind in ("SEMI", "ANTI") or drops_unmatched(node):
        return
    side = {"": "LEFT", "LEFT": None, "RIGHT": None, "FULL": "LEFT"}[node.side]

    def plant(join: exp.Join) -> None:
        join.set("side", side)
        join.set("kind", None if side else "INNER")

    was, now = node.side.lower() or "inner", "a left" if side else "an inner"
    yield f"the {was} join to {_joined(node)} is {now} join", plant


def _joined(join: exp.Join) -> str:
    name = (join.this.args.get("alias") or join.this).this
    hidden = isinstance(name, exp.Expr) and name.meta.get(FETCHED)
    return HIDDEN if hidden else join.alias_or_name.removeprefix(INLINED) or "a subquery"


@operator(exp.Join, caught_by="a unique test, or a unit test with a row that matches in part")
def join_condition_dropped(node: exp.Join) -> Edits:
    conditions = _predicates(node.args.get("on"))
    for each in conditions if len(conditions) > 1 else []:
        yield f"the join to {_joined(node)} lacks {quoted(each)}", _left_out, each
    using = node.args.get("using") or []
    for each in using if len(using) > 1 else []:
        yield f"the join to {_joined(node)} lacks {quoted(each)}", lambda n: n.pop(), each


@operator(exp.Case, caught_by="a unit test with a row for each branch")
def case_branch_missing(node: exp.Case) -> Edits:
    branches, default = node.args["ifs"], node.args.get("default") or exp.null()
    for place, branch in enumerate(branches):
        if not all(later.args["true"] == default for later in branches[place:]):
            yield f"the branch {quoted(branch.this)} is missing from its CASE", _never_taken, branch


def _never_taken(branch: exp.Expr) -> None:
    case = branch.parent
    assert case
    if len(case.args.get("ifs") or []) > 1:
        branch.pop()
    else:  # the CASE stays, so that its type does
        case.set("this", None)
        branch.set("this", exp.false())


@operator(exp.Div, exp.SafeDivide, caught_by="an accepted range, or a unit test")
def ratio_inverted(node: exp.Expr) -> Edits:
    def plant(ratio: exp.Expr) -> None:
        top, bottom = ratio.this, ratio.expression.unnest()
        ratio.set("this", _enclosed(bottom))
        ratio.set("expression", exp.Nullif(this=top, expression=exp.Literal.number(0)))

    if node.expression.find(exp.Column, exp.AggFunc) and node.this != node.expression:
        yield f"the ratio {quoted(node)} is upside down", plant


_ARITHMETIC: dict[type[exp.Expr], tuple[type[exp.Expr], str, str | None]] = {
    exp.Add: (exp.Sub, "subtracts instead of adding", "0"),
    exp.Sub: (exp.Add, "adds instead of subtracting", "0"),
    exp.Mul: (exp.Add, "adds instead of multiplying", None),
    exp.Div: (exp.Mul, "multiplies instead of dividing", "1"),
}


@operator(*_ARITHMETIC, caught_by="a total that is reconciled, or a unit test")
def arithmetic(node: exp.Binary) -> Edits:
    kind, effect, neutral = _ARITHMETIC[type(node)]
    operands = [node.left.unnest(), node.right.unnest()]
    temporal = [
        isinstance(each, exp.Cast) and each.to.is_type(*exp.DataType.TEMPORAL_TYPES)
        for each in operands
    ]
    # Two dates cannot be added, nor can a number and an interval.
    impossible = all(temporal) or (
        isinstance(node, exp.Mul) and any(isinstance(each, exp.Interval) for each in operands)
    )
    if not impossible and not (operands[1].is_number and operands[1].name == neutral):
        yield f"{quoted(node)} {effect}", _becomes(kind)


@operator(exp.Coalesce, caught_by="a not_null test, or a unit test with a null")
def coalesce_dropped(node: exp.Coalesce) -> Edits:
    fallbacks = [each for each in node.expressions if not isinstance(each, exp.Null)]
    if fallbacks and not isinstance(node.this, exp.Literal | exp.Count):
        yield f"{quoted(node)} has no fallback", lambda n: n.replace(_enclosed(n.this))


def _enclosed(value: exp.Expr) -> exp.Expr:
    is_one = isinstance(value, exp.Column | exp.Func | exp.Paren)
    return value if is_one and not isinstance(value, exp.Binary) else exp.paren(value)


@operator(exp.WindowSpec, exp.Lag, exp.Lead, caught_by="a unit test with three rows in one window")
def window_shifted(node: exp.Expr) -> Edits:
    def one_more(value: exp.Expr | None) -> exp.Expr:
        if value and not value.is_int:
            return exp.Add(this=exp.paren(value), expression=exp.Literal.number(1))
        return exp.Literal.number(int(value.to_py()) + 1 if value else 2)

    start, end = node.args.get("start"), str(node.args.get("end") or "current row").lower()
    if not isinstance(node, exp.WindowSpec):
        if (offset := node.args.get("offset")) is None or offset.is_int:
            text = f"{quoted(node)} looks one row further"
            yield text, lambda n: n.set("offset", one_more(n.args.get("offset")))
    elif (
        isinstance(start, exp.Expr)
        and start.is_int
        and node.text("start_side").lower() == "preceding"
    ):

        def plant(frame: exp.Expr) -> None:
            if isinstance(rows := frame.args.get("start"), exp.Expr):
                frame.set("start", one_more(rows))

        yield f"the frame {quoted(node)} starts earlier", plant
    elif node.text("kind").lower() == "rows" and str(start).lower() == "unbounded":
        text = f"the frame of {quoted(node.parent.this if node.parent else node)} ends earlier"
        if end == "current row":
            yield text, lambda n: n.args.update(end=exp.Literal.number(1), end_side="preceding")
        elif end == "unbounded":
            yield text, lambda n: n.args.update(end="current row", end_side=None)


@operator(exp.Window, caught_by="a unit test with rows in two partitions")
def window_partition(node: exp.Window) -> Edits:
    for each in node.args.get("partition_by") or []:
        if each.find(exp.Column):
            text = f"{quoted(node.this)} is not partitioned by {quoted(each)}"
            yield text, lambda n: n.pop(), each


@operator(exp.Window, caught_by="a unit test with two rows in one partition")
def window_order(node: exp.Window) -> Edits:
    order, spec = node.args.get("order"), node.args.get("spec")
    whole = spec and {str(spec.args.get(end)).lower() for end in ("start", "end")} == {"unbounded"}
    if order and not (whole and isinstance(node.this, exp.Sum | exp.Min | exp.Max | exp.Count)):
        key = order.expressions[0].this
        if key.find(exp.Column) and key not in (node.args.get("partition_by") or []):
            text = f"{quoted(node.this)} is ordered by {quoted(key)} the wrong way"
            yield text, reverse, order.expressions[0]


def reverse(key: exp.Expr) -> None:
    """Nulls stay at their end, unless the author left that to the engine."""
    key.set("desc", not key.args.get("desc") or None)
    if key.meta.get(NULLS_FOLLOW):
        key.set("nulls_first", not key.args.get("nulls_first"))


_AGGREGATES: dict[type[exp.Expr], type[exp.Expr]] = {
    exp.Sum: exp.Max,
    exp.Avg: exp.Max,
    exp.Min: exp.Max,
    exp.Max: exp.Min,
}


@operator(*_AGGREGATES, caught_by="a reconciled total, or a unit test with two rows in one group")
def aggregate_swapped(node: exp.Expr) -> Edits:
    group = node.parent_select and node.parent_select.args.get("group")
    constant = not node.find(exp.Column) or (
        group and not is_windowed(node) and node.this in group.expressions
    )
    if not node.expressions and (isinstance(node, exp.Sum) or not constant):
        kind = _AGGREGATES[type(node)]
        yield f"{quoted(node)} takes the {kind.key} instead", _becomes(kind)


@operator(exp.Count, caught_by="a unit test with a repeated value in one group")
def count_distinct_dropped(node: exp.Count) -> Edits:
    if isinstance(node.this, exp.Distinct) and len(node.this.expressions) == 1:
        yield f"{quoted(node)} counts repeats too", lambda n: n.replace(n.expressions[0]), node.this


@operator(exp.Distinct, caught_by="a unique test, or a unit test with a duplicate")
def distinct_dropped(node: exp.Distinct) -> Edits:
    select = node.parent
    if isinstance(select, exp.Select) and not _repeats_are_harmless(select):
        group, values = select.args.get("group"), [each.unalias() for each in select.selects]
        keys = group.expressions if group else []
        if node.args.get("on") or not keys or not all(k.is_int or k in values for k in keys):
            yield "SELECT DISTINCT keeps its duplicates", lambda n: n.pop()


@operator(exp.Union, caught_by="a unique test, or a unit test with a row in both branches")
def union_swapped(node: exp.Union) -> Edits:
    distinct = node.args.get("distinct")
    if not _repeats_are_harmless(node) and not _branches_differ(node):
        text = "UNION keeps duplicates" if distinct else "UNION ALL drops duplicates"
        yield text, lambda n: n.set("distinct", not distinct)


def _repeats_are_harmless(query: exp.Expr) -> bool:
    outer = query.parent.parent if isinstance(query.parent, exp.Subquery) else query.parent
    if isinstance(outer, exp.SetOperation):
        return bool(outer.args.get("distinct"))
    return isinstance(outer, exp.In | exp.Exists) and not query.args.get("limit")


def _branches_differ(union: exp.Union) -> bool:
    """Whether each branch is one row of constants, and no two are alike."""
    rows = [tuple(each.unalias() for each in s.selects) for s in union.find_all(exp.Select)]
    constant = all(isinstance(value, exp.Literal) for row in rows for value in row)
    return constant and not union.find(exp.From) and len(set(rows)) == len(rows)
