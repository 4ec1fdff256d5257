"""The GROUP BY of one SELECT: its rows, and the values of its keys and aggregates."""

from collections.abc import Iterator
from itertools import chain, combinations, product

from sqlglot import exp

from dbt_dex.semantics.equivalence import bags
from dbt_dex.semantics.equivalence.aggregates import WRAPPERS, aggregate
from dbt_dex.semantics.equivalence.scalars import Scalars
from dbt_dex.semantics.equivalence.syntax import Unread, require_only
from dbt_dex.semantics.equivalence.values import Bag, Value, null

_MOST_SETS = 16


def aggregates_in(node: exp.Expr) -> Iterator[exp.Expr]:
    """Those of this query, each with its FILTER. A window's own function is none."""
    for child in node.iter_expressions():
        is_windowed = child.arg_key == "this" and isinstance(node, (exp.Window, *WRAPPERS))
        if isinstance(child, (exp.AggFunc, *WRAPPERS)) and not is_windowed:
            yield child
        elif not isinstance(child, exp.Query | exp.With | exp.From | exp.Join):
            yield from aggregates_in(child)


def groups_of(select: exp.Select, rows: Bag, scalars: Scalars) -> tuple[Bag, dict[exp.Expr, Value]]:
    sets = _grouping_sets(select)
    keys = list(dict.fromkeys(chain.from_iterable(sets)))
    functions = list(dict.fromkeys(aggregates_in(select)))
    values = {key: scalars.operators.as_column(scalars.value(key)) for key in keys}
    parts = []
    for chosen in sets:
        groups, members = bags.grouped(rows, [values[key] for key in chosen])
        given = dict(zip(chosen, groups.outputs, strict=True))
        outputs = [given.get(key) or null(values[key].type) for key in keys]
        outputs += [aggregate(f, members, scalars.value, scalars.operators) for f in functions]
        parts.append((groups if chosen else Bag()).giving(outputs))
    whole = bags.union_all(parts)
    known = dict(zip([*keys, *functions], whole.outputs, strict=True))
    if len(sets) > 1 and not all(key.find(exp.Column) for key in keys):
        raise Unread("a constant in a grouping set")
    return whole, {node: value for node, value in known.items() if not _is_literal(node)}


def _is_literal(node: exp.Expr) -> bool:
    return isinstance(node, exp.Literal | exp.Null | exp.Boolean)


def _grouping_sets(select: exp.Select) -> list[list[exp.Expr]]:
    if not (group := select.args.get("group")):
        return [[]]
    require_only(group, "expressions", "rollup", "cube", "grouping_sets", "all")
    if not (parts := list(group.iter_expressions())):
        plain = [each for each in select.selects if not any(aggregates_in(each))]
        keys = [_bare(each) for each in plain if each.find(exp.Column)]
        if plain and not keys:
            raise Unread("a GROUP BY ALL of constants")
        return [keys]
    choices = product(*(_sets_in(each, select) for each in parts))
    sets = [list(chain.from_iterable(each)) for each in choices]
    if len(sets) > _MOST_SETS or len(set(map(frozenset, sets))) < len(sets):
        raise Unread("many or repeated grouping sets")
    return sets


def _sets_in(node: exp.Expr, select: exp.Select) -> list[list[exp.Expr]]:
    if isinstance(node, exp.GroupingSets):
        return [found for each in node.expressions for found in _sets_in(each, select)]
    if not isinstance(node, exp.Rollup | exp.Cube):
        return [_keys_in(node, select)]
    units = [_keys_in(each, select) for each in node.expressions]
    if not 0 < len(units) <= 8:
        raise Unread(f"this kind of `{node.key}`")
    sizes = range(len(units) + 1)
    if isinstance(node, exp.Rollup):
        return [list(chain.from_iterable(units[:size])) for size in sizes]
    return [list(chain.from_iterable(c)) for size in sizes for c in combinations(units, size)]


def _keys_in(node: exp.Expr, select: exp.Select) -> list[exp.Expr]:
    if isinstance(node, exp.Tuple):
        return [key for each in node.expressions for key in _keys_in(each, select)]
    if node.is_int and 0 < int(node.to_py()) <= len(select.selects):
        node = select.selects[int(node.to_py()) - 1]
    return [_bare(node)]


def _bare(node: exp.Expr) -> exp.Expr:
    return _bare(node.this) if isinstance(node, exp.Paren | exp.Alias) else node
