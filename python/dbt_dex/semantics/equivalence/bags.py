"""Relational operators, each of which makes one `Bag` of others.

    select a.x, b.y from a left join b on a.id = b.id

has a variable for a row of `a` and one for a row of `b`. Either the two match, or the second is
null and no row of `b` would match. A GROUP BY has a variable for each key, and the condition that a
row with those keys exists. An aggregate is a value that sums up the bag of such rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dbt_dex.semantics.equivalence.datatypes import BOOLEAN, ValueType
from dbt_dex.semantics.equivalence.values import (
    FALSE,
    TRUE,
    Bag,
    Value,
    all_of,
    all_same,
    choose,
    conditions_of,
    either,
    is_null,
    is_present,
    negated,
    null,
    parts_of,
    retyped,
    same,
    substitution,
    variable,
)


def summary(op: str, kind: ValueType, bag: Bag) -> Value:
    """A value that depends on all rows of a bag. Its variables get names that tell nothing."""
    bag = simplified(replace(bag, order=()))
    own = set(bag.variables)
    used = [each for each in parts_of([*bag.outputs, bag.condition]) if each.op == "variable"]
    outer = [each for each in used if each not in own]
    inner = [each for each in dict.fromkeys([*used, *bag.variables]) if each in own]
    names = {each: variable(each.type, f"outer {n}") for n, each in enumerate(outer)}
    names |= {each: variable(each.type, f"inner {n}") for n, each in enumerate(inner)}
    body = replace(bag, variables=tuple(inner)).put(names)
    whole = Value("body", kind, [*body.variables, body.condition, *body.outputs], str(len(inner)))
    return Value(op, kind, outer, whole.digest.hex(), body)


def opened(value: Value) -> Bag:
    """The bag that a summary was made of, with new variables."""
    assert value.body
    names = {variable(each.type, f"outer {n}"): each for n, each in enumerate(value.args)}
    return value.body.put(names | {each: variable(each.type) for each in value.body.variables})


def simplified(bag: Bag) -> Bag:
    """Without the variables to which the condition leaves one choice."""
    while found := next(_fixed_variables(bag), None):
        fixed, value, condition = found
        rest = all_of(each for each in conditions_of(bag.condition) if each != condition)
        others = tuple(each for each in bag.variables if each != fixed)
        bag = replace(bag, variables=others, condition=rest).put({fixed: value})
        if condition.op == "holds":
            bag = bag.where(is_present(value))
    return bag


def _fixed_variables(bag: Bag) -> Iterator[tuple[Value, Value, Value]]:
    own = set(bag.variables)
    for condition in conditions_of(bag.condition):
        test = condition.args[0] if condition.op == "holds" else condition
        if test.op == "is_null" and test.args[0] in own:
            yield test.args[0], null(test.args[0].type), condition
        elif test.op in ("same", "equal"):
            for fixed, value in (test.args, test.args[::-1]):
                kinds = {fixed.type.kind, value.type.kind}
                fits = fixed.type == value.type or kinds in ({"whole"}, {"text"})
                if fits and fixed in own and fixed not in value.free:
                    yield fixed, retyped(value, fixed.type), condition


def as_set(bag: Bag) -> Bag:
    """A bag with the same distinct rows, which reads the rows of a group and not its keys."""
    bag = simplified(bag)
    keys = {each for each in bag.variables if each.type.kind != "row"}
    conditions = conditions_of(bag.condition)
    for each in conditions:
        if each.op == "exists" and keys & each.free:
            rest = all_of(other for other in conditions if other != each)
            return as_set(replace(bag, condition=rest).times(opened(each)))
    return bag


def exists(bag: Bag) -> Value:
    bag = as_set(Bag(bag.variables, bag.condition))
    own, conditions = frozenset(bag.variables), conditions_of(bag.condition)
    inside = all_of(each for each in conditions if own & each.free)
    outside = [each for each in conditions if not own & each.free]
    if inside == TRUE:
        return all_of(outside)
    variables = tuple(each for each in bag.variables if each in inside.free)
    return all_of([*outside, summary("exists", BOOLEAN, Bag(variables, inside))])


def grouped(rows: Bag, keys: Sequence[Value]) -> tuple[Bag, Bag]:
    """The groups, which give their keys, and the rows of one such group."""
    own = frozenset(rows.variables)
    names = {key: variable(key.type) for key in keys if own & key.free}
    members = rows.where(all_same(names, names.values()))
    outputs = tuple(names.get(key, key) for key in keys)
    return Bag(tuple(names.values()), exists(members), outputs), members


def distinct(rows: Bag) -> Bag:
    return grouped(rows, rows.outputs)[0]


def _marked(bag: Bag) -> tuple[Bag, Value]:
    """With a condition that all its rows meet, and that fails if all its variables are null."""
    conditions = conditions_of(bag.condition)
    for each in bag.variables:
        if is_present(each) in conditions:
            return bag, is_present(each)
    flag = variable(BOOLEAN)
    return bag.times(Bag((flag,), same(flag, TRUE))), same(flag, TRUE)


def _absent(*bags: Bag) -> Value:
    return all_of(is_null(each) for bag in bags for each in bag.variables)


def _padded(bag: Bag, is_there: Value) -> Bag:
    """With outputs that are null where the bag gives no row."""
    blank = substitution({each: null(each.type) for each in bag.variables})
    return bag.giving(
        each
        if bag.variables and blank(each).op == "null"
        else choose(is_there, each, null(each.type))
        for each in bag.outputs
    )


def left_join(left: Bag, right: Bag, on: Value) -> Bag:
    matches = simplified(right.where(on))
    if not matches.variables:
        return left.times(replace(_padded(matches, matches.condition), condition=TRUE))
    unmatched = negated(exists(matches))
    matches, is_there = _marked(matches)
    cases = either([matches.condition, all_of([_absent(matches), unmatched])])
    return left.times(replace(_padded(matches, is_there), condition=cases))


def full_join(left: Bag, right: Bag, on: Value) -> Bag:
    lone_left, lone_right = negated(exists(right.where(on))), negated(exists(left.where(on)))
    (left, has_left), (right, has_right) = _marked(left), _marked(right)
    cases = [
        left.times(right).where(on).condition,
        all_of([left.condition, _absent(right), lone_left]),
        all_of([right.condition, _absent(left), lone_right]),
    ]
    both = _padded(left, has_left).times(_padded(right, has_right))
    return replace(both, condition=either(cases))


def union_all(parts: Sequence[Bag]) -> Bag:
    """Of bags that have the same types, and no variable in common."""
    if len(parts) == 1:
        return parts[0]
    bags, marks = zip(*map(_marked, parts), strict=True)
    outputs = bags[-1].outputs
    for bag, mark in zip(bags[-2::-1], marks[-2::-1], strict=True):
        outputs = [choose(mark, *pair) for pair in zip(bag.outputs, outputs, strict=True)]
    cases = (
        all_of([bag.condition, _absent(*(other for other in bags if other is not bag))])
        for bag in bags
    )
    variables = tuple(each for bag in bags for each in bag.variables)
    order = tuple(each for bag in bags for each in bag.order)
    return Bag(variables, either(cases), tuple(outputs), order)


def cases_of(bag: Bag, most: int, keep: frozenset[int] = frozenset()) -> list[Bag]:
    """At most so many bags whose union is this one. Conditions of a shape in `keep` stay whole."""
    done, pending = list[Bag](), [bag]
    while pending:
        bag = simplified(pending.pop(0))
        conditions, room = conditions_of(bag.condition), most - len(done) - len(pending)
        forks = (c for c in conditions if c.op == "either" and c.shape not in keep)
        if fork := next((each for each in forks if len(each.args) <= room), None):
            rest = [each for each in conditions if each != fork]
            pending += [replace(bag, condition=all_of([*rest, case])) for case in fork.args]
        elif bag.condition != FALSE:
            done.append(bag.renamed())
    return done


def identity(rows: Bag) -> list[Value]:
    """What tells the rows apart, in an order that does not depend on the order of joins."""
    return sorted(simplified(rows).variables, key=lambda each: each.type.name)


def has_two_rows(rows: Bag) -> Value:
    others = rows.renamed()
    return exists(rows.times(others).where(negated(all_same(rows.variables, others.variables))))
