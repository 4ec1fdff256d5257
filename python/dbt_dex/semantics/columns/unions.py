"""The columns of a UNION, INTERSECT or EXCEPT, and what is wrong in how its sides meet."""

from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from dbt_dex.semantics.columns.shape import Field, Problem, Shape, Usage, merged, origins_of
from dbt_dex.sql.types import signature


def combined(
    node: exp.SetOperation, left: Shape, right: Shape, usage: Usage, fold: Callable[[str], str]
) -> Shape:
    by_name = node.args.get("by_name")
    if left.unknown is not None or right.unknown is not None:
        known = origins_of(left.fields + right.fields)
        places = known.union(left.unknown or (), right.unknown or ())
        if left.unknown is not None or by_name:
            return Shape((), left.tables | right.tables, places)
        blind = Field("", signature("unknown branch"), frozenset(right.unknown or ()))
        usage.problems.add(Problem("union_unknown", ", ".join(f.name for f in left.fields)))
        right = replace(right, fields=(blind,) * len(left.fields))
    groups: dict[object, list[Field]] = {}
    for side in (left, right):
        for place, each in enumerate(side.fields):
            groups.setdefault(fold(each.name) if by_name else place, []).append(each)
    if not by_name:
        _check_alignment(left, right, usage)
    for group in groups.values():
        if len({each.type.family or each.type for each in group if not each.always_null}) > 1:
            usage.computed_on |= origins_of(group)
    if not isinstance(node, exp.Union):
        usage.row_origins |= origins_of(right.fields)
        return left
    fields = tuple(merged(group[0].name, group) for group in groups.values())
    return Shape(fields, left.tables | right.tables)


def _check_alignment(left: Shape, right: Shape, usage: Usage) -> None:
    ours, theirs = ([each.name.lower() for each in side.fields] for side in (left, right))
    if len(ours) != len(theirs):
        usage.problems.add(Problem("union_width", f"{len(ours)} and {len(theirs)}"))
    for one, other in zip(ours, theirs, strict=False):
        usage.union_pairs.add((one, other))
        if one != other and other and other in ours:
            usage.problems.add(Problem("union_swap", f"{other} under {one}"))
