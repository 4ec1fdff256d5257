"""What is true of an aggregate, whatever its rows.

The `min` of a bag is the value of some row, and no row has less. The total of `x + 1` is the total
of `x` plus the count. Only whole numbers and decimals have a total, since floats round.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

from dbt_dex.semantics.equivalence import bags
from dbt_dex.semantics.equivalence.aggregates import ONE
from dbt_dex.semantics.equivalence.datatypes import BOOLEAN, EXACT, EXACT_KINDS, WHOLE
from dbt_dex.semantics.equivalence.values import (
    Bag,
    Value,
    applied,
    choose,
    implies,
    is_null,
    is_present,
    negated,
    number,
    retyped,
    same,
)

_ZERO = number(0, WHOLE)
_MOST_PIECES = 12


def meaning(value: Value, of_one_row: bool = False) -> Iterator[Value]:
    """With `of_one_row`, also that the total of a single row is its value."""
    if value.op not in ("total", "min", "max", "only"):
        return
    rows = bags.opened(value)
    [output], has_rows = rows.outputs, bags.exists(rows)
    if value.op == "total":
        yield implies(negated(has_rows), same(value, _ZERO))
        if output == ONE:
            yield implies(has_rows, applied("less", BOOLEAN, [_ZERO, value]))
        if of_one_row:
            differs = bags.exists(rows.where(negated(same(output, value))))
            yield implies(differs, bags.has_two_rows(rows))
        return
    yield implies(negated(has_rows), is_null(value))
    yield implies(has_rows, bags.exists(rows.where(same(output, value))))
    if value.op != "only" and value.type.kind not in ("float", "other", "loose"):
        pair = [output, value] if value.op == "min" else [value, output]
        yield negated(bags.exists(rows.where(applied("less", BOOLEAN, pair))))


def in_pieces(total: Value) -> Value:
    """The same number, as a sum of the totals of the simplest terms."""
    rows, pieces = bags.opened(total), []
    for piece in _pieces(rows.where(is_present(rows.outputs[0])), rows.outputs):
        pieces.append(piece)
        if len(pieces) > _MOST_PIECES:
            return total
    return _folded("add", pieces, _ZERO)


def _pieces(rows: Bag, factors: Sequence[Value]) -> Iterator[Value]:
    """The total of a product, in which no factor is null on these rows."""
    own = frozenset(rows.variables)
    for n, factor in enumerate(factors):
        others = [*factors[:n], *factors[n + 1 :]]
        if factor.op == "null" or (factor.op == "constant" and not factor.detail):
            return
        if not own & factor.free:
            continue
        if factor.op in ("as", "multiply") and factor.args[0].type.kind in EXACT_KINDS:
            yield from _pieces(rows, [*others, *factor.args])
        elif factor.op == "add":
            for each in factor.args:
                yield from _pieces(rows, [*others, each])
        elif factor.op == "if":
            test, then, otherwise = factor.args
            yield from _pieces(rows.where(test), [*others, then])
            yield from _pieces(rows.where(negated(test)), [*others, otherwise])
        elif factor.op == "total":
            inner = bags.opened(factor)
            yield from _pieces(rows.times(inner), [*others, *inner.outputs])
        else:
            continue
        return
    weight = _folded("multiply", [each for each in factors if own & each.free], ONE)
    scale = _folded("multiply", [each for each in factors if not own & each.free], ONE)
    kind = WHOLE if weight.type.kind == "whole" else EXACT
    for case in bags.cases_of(rows.giving([weight]), most=4):
        piece = _folded("multiply", [scale, bags.summary("total", kind, case)], ONE)
        yield choose(is_null(scale), retyped(_ZERO, piece.type), piece)


def _folded(op: str, values: Sequence[Value], neutral: Value) -> Value:
    def both(left: Value, right: Value) -> Value:
        is_whole = left.type.kind == right.type.kind == "whole"
        return applied(op, WHOLE if is_whole else EXACT, [left, right])

    return reduce(both, sorted(values, key=lambda each: each.shape) or [neutral])
