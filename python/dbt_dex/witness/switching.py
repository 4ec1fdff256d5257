"""One query that holds many variants of a model, with a number to choose among them.

An engine takes far longer to plan a model than to run it on a few rows, so one plan serves all.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlglot import exp

from dbt_dex.sql.edits import Edit, Editor, apply_edits, counterpart
from dbt_dex.sql.spelling import joins_of

_WRAPPERS = (exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)
_CHAINS = (exp.Connector, (exp.Add, exp.Sub, exp.Mul, exp.Div))


def can_switch(edits: Sequence[Edit]) -> bool:
    """An edit of a whole join is taken to turn an inner join into a left join, or the reverse."""
    return all(_value_around(node) or _is_filter(node) for node, _ in edits)


def _is_filter(node: exp.Expr) -> bool:
    """An inner join is a left join, and a filter by its own condition."""
    if not isinstance(node, exp.Join) or not node.parent or not node.args.get("on"):
        return False
    return all(join.side in ("", "LEFT") for join in joins_of(node.parent))


def switched(editor: Editor, variants: Mapping[int, Sequence[Edit]], number: exp.Expr) -> str:
    """Each value that a variant changes becomes a CASE on `number`."""
    groups: dict[int, dict[int, list[Edit]]] = defaultdict(lambda: defaultdict(list))
    values: dict[int, exp.Expr] = {}
    query, joins = editor.query.copy(), []
    for key, edits in variants.items():
        for edit in edits:
            if value := _value_around(edit.node):
                values[id(value)] = value
                groups[id(value)][key].append(edit)
            else:
                joins.append((key, counterpart(editor.query, query, edit.node)))
    found = [(counterpart(editor.query, query, value), value) for value in values.values()]
    for own, value in sorted(found, key=lambda each: -each[0].depth):
        choice = exp.Case(this=number.copy())
        for key, edits in groups[id(value)].items():
            holder = exp.Tuple(expressions=[value.copy()])
            apply_edits(value, holder.expressions[0], edits)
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
    return query.sql(editor.dialect, comments=False, copy=False)


def _value_around(node: exp.Expr | None) -> exp.Expr | None:
    """The smallest expression that holds all that an edit of this node can change."""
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
