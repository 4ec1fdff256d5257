"""Pair the nodes of two compilations of one model.

A unit test's `overrides` change values, and add or remove clauses. What the author wrote around
them stays, in the same order, so a diff of the two trees in reading order finds it.
"""

from collections.abc import Iterator
from difflib import SequenceMatcher

from sqlglot import exp

from dbt_dex.sql.parse import INLINED


def aligned(theirs: exp.Expr, ours: exp.Expr) -> dict[int, exp.Expr]:
    """For the `id` of each node of `theirs` that is also in `ours`, the node there."""
    left, right = list(_in_order(theirs)), list(_in_order(ours))
    labels = [_label(node) for node in left], [_label(node) for node in right]
    blocks: list[tuple[int, int, int]] = [(0, 0, len(left))]
    if labels[0] != labels[1]:
        blocks = list(SequenceMatcher(None, *labels, autojunk=False).get_matching_blocks())
    return {id(left[a + n]): right[b + n] for a, b, size in blocks for n in range(size)}


def _in_order(root: exp.Expr) -> Iterator[exp.Expr]:
    pending = [(root, False)]
    while pending:
        node, opened = pending.pop()
        if opened:
            yield node
        elif not (isinstance(node, exp.CTE) and node.alias.lower().startswith(INLINED)):
            parts = [(part, False) for part in _parts(node)]
            if not isinstance(node, exp.With):  # which fixtures alone may bring
                parts.insert(int(isinstance(node, exp.Binary | exp.SetOperation)), (node, True))
            pending += reversed(parts)


def _parts(node: exp.Expr) -> list[exp.Expr]:
    if isinstance(node, exp.Column) or _is_named_table(node):
        return []
    return sorted(node.iter_expressions(), key=lambda part: isinstance(part, exp.With))


def _is_named_table(node: exp.Expr) -> bool:
    return (
        isinstance(node, exp.Table)
        and isinstance(node.this, exp.Identifier)
        and not (node.args.get("joins") or node.args.get("pivots"))
    )


def _label(node: exp.Expr) -> tuple[str, str]:
    if isinstance(node, exp.Table):
        return node.key, node.alias
    if isinstance(node, exp.Join):
        return node.key, node.side
    named = isinstance(node, exp.Column) or type(node.args.get("this")) is str
    return node.key, node.name if named else ""
