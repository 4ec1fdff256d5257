"""One query that holds many mutants, with a number to choose among them.

An engine takes far longer to plan a model than to run it on a few rows, so one plan serves all.
"""

from collections import defaultdict
from collections.abc import Mapping

from sqlglot import exp

from dbt_dex.mutation.variant import Defect, Variant, at, path_to
from dbt_dex.sql.spelling import joins_of

_WRAPPERS = (exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)
_CHAINS = (exp.Connector, (exp.Add, exp.Sub, exp.Mul, exp.Div))


def can_switch(defect: Defect) -> bool:
    return all(_value_around(d.node) or _is_filter(d.node) for d in (defect, *defect.copies))


def _is_filter(node: exp.Expr) -> bool:
    """An inner join is a left join, and a filter by its own condition."""
    if not isinstance(node, exp.Join) or not node.parent or not node.args.get("on"):
        return False
    return all(join.side in ("", "LEFT") for join in joins_of(node.parent))


def switched(variant: Variant, defects: Mapping[int, Defect], number: exp.Expr) -> str:
    """Each value that a defect changes becomes a CASE on `number`."""
    groups: dict[int, dict[int, list[Defect]]] = defaultdict(lambda: defaultdict(list))
    values: dict[int, exp.Expr] = {}
    query, joins = variant.query.copy(), []
    for key, defect in defects.items():
        for each in (defect, *defect.copies):
            if value := _value_around(each.node):
                values[id(value)] = value
                groups[id(value)][key].append(each)
            else:
                joins.append((key, at(query, path_to(variant.query, each.node) or [])))
    places = [(path_to(variant.query, value) or [], value) for value in values.values()]
    found = [(len(path), at(query, path), value) for path, value in places]
    for _, own, value in sorted(found, key=lambda each: -each[0]):
        choice = exp.Case(this=number.copy())
        for key, planted in groups[id(value)].items():
            holder = exp.Tuple(expressions=[value.copy()])
            nodes = [at(holder.expressions[0], path_to(value, d.node) or []) for d in planted]
            for node, defect in reversed(list(zip(nodes, planted, strict=True))):
                defect.plant(node)
            choice.append("ifs", exp.If(this=exp.Literal.number(key), true=holder.expressions[0]))
        own.replace(choice)
        choice.set("default", own)
    for key, join in joins:
        is_loose = (exp.NEQ if join.args.get("side") else exp.EQ)(
            this=number.copy(), expression=exp.Literal.number(key)
        )
        join.args.update(side="LEFT", kind=None)
        assert isinstance(join.parent, exp.Select)
        join.parent.where(exp.or_(is_loose, join.args["on"].copy()), copy=False)
    return query.sql(variant.dialect, comments=False, copy=False)


def _value_around(node: exp.Expr | None) -> exp.Expr | None:
    """The smallest expression that holds all that a defect at this node can change."""
    if node and (node.arg_key == "partition_by" or isinstance(node.parent, exp.In)):
        node = node.parent
    while node and not isinstance(node, exp.Query | exp.Join):
        holder = node.parent
        is_part = isinstance(holder, _WRAPPERS) and node.arg_key == "this"
        is_part |= isinstance(holder, exp.Case) and node.arg_key == "ifs"
        is_part |= any(isinstance(node, kind) and isinstance(holder, kind) for kind in _CHAINS)
        if isinstance(node, (exp.Condition, *_WRAPPERS)) and not is_part:
            return node
        node = holder
    return None
