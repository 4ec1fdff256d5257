"""Guess which variables of two bags stand for the same thing. A wrong guess only costs time."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from dbt_dex.semantics.equivalence import bags
from dbt_dex.semantics.equivalence.values import Bag, Value, conditions_of, parts_of

Pairing = dict[Value, Value]
"""For some variables of the second bag, one of the first."""
_MOST_SWAPS = 3


def _uses(bag: Bag) -> dict[Value, set[object]]:
    found = defaultdict[Value, set[object]](set)
    for part in parts_of([bag.condition, *bag.outputs]):
        for each in part.free if len(part.free) <= 3 else ():
            found[each].add(part.shape)
        for place, each in enumerate(part.args):
            found[each].add((part.op, part.detail, place))
    for place, output in enumerate(bag.outputs):
        for each in output.free:
            found[each] |= {("output", place), ("output", place, output.shape)}
    for each in bag.variables:
        found[each] |= {origin.shape for origin in grouped_by(bag, each)}
    return found


def grouped_by(bag: Bag, key: Value) -> Iterator[Value]:
    """The expressions whose groups a variable is the key of."""
    for condition in conditions_of(bag.condition) if key.type.kind != "row" else ():
        if condition.op == "exists" and key in condition.free:
            for each in conditions_of(bags.opened(condition).condition):
                if each.op == "same" and key in each.args:
                    yield from (side for side in each.args if side != key)


def likeness(left: set[object], right: set[object]) -> float:
    return len(left & right) / (len(left | right) or 1)


def pairings(first: Bag, second: Bag) -> Iterator[Pairing]:
    """The likeliest first."""
    mine, theirs = _uses(first), _uses(second)
    scores = {
        (b, a): likeness(mine[a], theirs[b]) - abs(m - n) / 1000
        for m, a in enumerate(first.variables)
        for n, b in enumerate(second.variables)
        if a.type == b.type
    }
    best: Pairing = {}
    for b, a in sorted(scores, key=scores.__getitem__, reverse=True):
        if b not in best and a not in best.values():
            best[b] = a
    others = [best | {b: best[c], c: best[b]} for b, c in combinations(best, 2) if b.type == c.type]
    for b, a in scores:  # one of a pair gives way to a variable that is in none
        if (b in best) != (a in best.values()):
            others.append({k: v for k, v in best.items() if v != a} | {b: a})
    others.sort(key=lambda each: sum(scores[pair] for pair in each.items()), reverse=True)
    rows_only = {b: a for b, a in best.items() if a.type.kind == "row"}
    found = [best, *others[:_MOST_SWAPS], rows_only]
    if len(first.variables) + len(second.variables) <= 6:
        found.append({})
    yield from (each for n, each in enumerate(found) if each not in found[:n])


def features(value: Value) -> set[object]:
    """What the bag of a summary reads and gives, by which to guess its counterpart."""
    assert value.body
    found: set[object] = {each.shape for each in parts_of([value.body.condition])}
    for place, output in enumerate(value.body.outputs):
        found |= {(place, each.shape) for each in parts_of([output])}
    return found | {("argument", each) for each in value.free}
