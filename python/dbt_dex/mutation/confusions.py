"""The defects in which a right thing is mistaken for one like it."""

from difflib import SequenceMatcher

from sqlglot import exp

from dbt_dex.mutation.operators import FETCHED, TYPE, Edits, operator, quoted, reverse
from dbt_dex.sql.parse import own_nodes

_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE)
_AGGREGATES = (exp.Sum, exp.Avg, exp.Min, exp.Max)
_LONGER = {"SECOND": "MINUTE", "MINUTE": "HOUR", "HOUR": "DAY", "DAY": "WEEK", "WEEK": "MONTH"}
_OTHER_UNIT = _LONGER | {"MONTH": "YEAR", "QUARTER": "YEAR", "YEAR": "MONTH"}


@operator(exp.Column, caught_by="a unit test in which the two columns differ")
def wrong_column(node: exp.Column) -> Edits:
    holder, select = node.parent, node.parent_select
    if not (select and TYPE in node.meta and isinstance(holder, _AGGREGATES + _ORDERINGS)):
        return
    if isinstance(holder, _ORDERINGS) and not isinstance(
        node.find_ancestor(exp.Where, exp.Join, exp.Select), exp.Where | exp.Join
    ):
        return  # in the select list, another column may not be grouped
    computed = {each.alias for each in select.selects if not isinstance(each.unalias(), exp.Column)}
    beside = {each.name for each in holder.find_all(exp.Column)}

    def is_alike(other: exp.Expr) -> bool:
        if other.meta.get(TYPE) != node.meta[TYPE] or other.text("table") != node.table:
            return False
        if type(other.parent) is type(holder) and isinstance(holder, _AGGREGATES):
            return True
        ours, theirs = (each.name.lower().split("_") for each in (node, other))
        return other.name not in computed and (ours[0] == theirs[0] or ours[-1] == theirs[-1])

    others = [each for each in own_nodes(select) if is_alike(each) and each.name not in beside]
    if others:
        other = max(others, key=lambda each: SequenceMatcher(None, node.name, each.name).ratio())
        text = f"{quoted(holder)} reads {quoted(other.this)} in place of {quoted(node.this)}"
        yield text, lambda n: n.set("this", other.this.copy())


@operator(exp.Literal, exp.In, caught_by="a unit test with that very value")
def wrong_constant(node: exp.Expr) -> Edits:
    holder = node.parent
    if isinstance(node, exp.In):
        listed = node.expressions if node.this.find(exp.Column) else []
        for each in listed[-4:] if len(listed) > 1 else []:
            if listed.count(each) == 1:
                yield f"{quoted(node)} lacks {quoted(each)}", lambda n: n.pop(), each
    elif node.is_int and holder and holder.find(exp.Column) and not node.meta.get(FETCHED):
        is_factor = isinstance(holder, exp.Mul | exp.Div) and node.to_py() > 1
        if is_factor or isinstance(holder, (exp.EQ, *_ORDERINGS)):
            # Away from the side that `boundary` moves it to.
            step = -1 if isinstance(holder, exp.GTE | exp.LT) else 1
            other = exp.Literal.number(node.to_py() * 10 if is_factor else node.to_py() + step)
            text = f"{quoted(holder)} has {other.sql()} for {node.name}"
            yield text, lambda n: n.replace(other.copy())


@operator(
    *(exp.DateTrunc, exp.TimestampTrunc, exp.DatetimeTrunc, exp.Interval),
    *(exp.DateDiff, exp.TimestampDiff, exp.DatetimeDiff, exp.DateAdd, exp.TimestampAdd),
    caught_by="a unit test with dates that lie apart",
)
def date_unit(node: exp.Expr) -> Edits:
    unit = node.args.get("unit")
    if not isinstance(unit, exp.Var | exp.Literal) or unit.meta.get(FETCHED):
        return
    if other := _OTHER_UNIT.get(was := unit.name.upper().removesuffix("S")):

        def plant(n: exp.Expr) -> None:
            if isinstance(own := n.args.get("unit"), exp.Expr):
                own.set("this", other)

        yield f"{quoted(node)} goes by {other.lower()}, not by {was.lower()}", plant


@operator(exp.Order, caught_by="a unit test with two rows to choose from")
def order_reversed(node: exp.Order) -> Edits:
    holder, key = node.parent, node.expressions[0]
    if isinstance(holder, exp.Select):
        distinct = holder.args.get("distinct")
        fixed = distinct.args["on"].expressions if distinct and distinct.args.get("on") else []
        keys = [each for each in node.expressions if each.this not in fixed]
        if keys and (fixed or holder.args.get("limit")):
            yield f"the rows are picked by {quoted(keys[0].this)} the wrong way", reverse, keys[0]
    elif isinstance(holder, exp.AggFunc | exp.WithinGroup) and isinstance(key, exp.Ordered):
        yield f"{quoted(holder)} is ordered the wrong way", reverse, key
