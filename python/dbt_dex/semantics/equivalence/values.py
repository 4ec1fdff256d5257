"""Values and conditions over variables, under SQL's three-valued logic.

`not (a > 1 or b is null)` and `b is not null and a <= 1` are built as the same `Value`. A variable
stands for a row of a table or for one value, and either may be null.
"""

import hashlib
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from dbt_dex.semantics.equivalence.datatypes import BOOLEAN, ValueType

NULL_EXACTLY_WITH_ARGUMENT = {"equal", "less", "add", "multiply", "floor", "as", "not", "strict"}
NULL_WITH_ARGUMENT = {*NULL_EXACTLY_WITH_ARGUMENT, "column", "partial"}
"""`strict`, `partial` and `call` are functions of which nothing else is known."""
_NEVER_NULL = {"constant", "holds", "is_null", "same", "either", "exists", "total", "bag"}
_SYMMETRIC = {"equal", "same", "add", "multiply", "and", "or"}
_numbers = itertools.count()


class Value:
    """An expression. Two are equal if they are built alike."""

    __slots__ = ("args", "body", "detail", "digest", "free", "is_filled", "op", "shape", "type")

    def __init__(
        self,
        op: str,
        kind: ValueType,
        args: Iterable["Value"] = (),
        detail: str | Fraction = "",
        body: "Bag | None" = None,
    ) -> None:
        """A value that sums up a `body` reads no variable but through its `args`."""
        self.op, self.type, self.detail, self.body = op, kind, detail, body
        self.args: tuple[Value, ...] = tuple(
            sorted(args, key=lambda each: each.shape) if op in _SYMMETRIC else args
        )
        head = f"{op}|{kind.name}|{len(self.args)}|".encode()
        whole = head + repr(detail).encode()
        parts = b"".join(each.digest for each in self.args)
        self.digest: bytes = hashlib.blake2b(whole + parts, digest_size=16).digest()
        own = zlib.crc32(head if op == "variable" else whole)
        self.shape: int = hash((own, *(each.shape for each in self.args)))
        """The same whatever the variables are called."""
        self.free: frozenset[Value] = frozenset([self] if op == "variable" else ()).union(
            *(each.free for each in self.args)
        )
        is_passed_on = op in NULL_EXACTLY_WITH_ARGUMENT or op in ("and", "or", "if")
        self.is_filled: bool = op in _NEVER_NULL or (
            is_passed_on and all(each.is_filled for each in self.args)
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


TRUE, FALSE = (Value("constant", BOOLEAN, detail=Fraction(each)) for each in (1, 0))


@dataclass(frozen=True)
class Bag:
    """One row of `outputs` for each choice of the `variables` that meets the `condition`."""

    variables: tuple[Value, ...] = ()
    condition: Value = TRUE
    outputs: tuple[Value, ...] = ()
    order: tuple[Value, ...] = ()
    """What an inner ORDER BY sorted by. It matters only to what depends on the order of rows."""

    def where(self, *conditions: Value) -> "Bag":
        return replace(self, condition=all_of([self.condition, *map(holds, conditions)]))

    def giving(self, outputs: Iterable[Value]) -> "Bag":
        return replace(self, outputs=tuple(outputs))

    def times(self, other: "Bag") -> "Bag":
        return Bag(
            self.variables + other.variables,
            all_of([self.condition, other.condition]),
            self.outputs + other.outputs,
            self.order + other.order,
        )

    def put(self, values: Mapping[Value, Value]) -> "Bag":
        change = substitution(values)
        return Bag(
            tuple(values.get(each, each) for each in self.variables),
            change(self.condition),
            tuple(map(change, self.outputs)),
            tuple(map(change, self.order)),
        )

    def renamed(self) -> "Bag":
        return self.put({each: variable(each.type) for each in self.variables})


def variable(kind: ValueType, name: str | None = None) -> Value:
    return Value("variable", kind, detail=name or str(next(_numbers)))


def null(kind: ValueType) -> Value:
    return Value("null", kind)


def number(amount: int | Fraction, kind: ValueType) -> Value:
    return Value("constant", kind, detail=Fraction(amount))


def applied(op: str, kind: ValueType, args: Sequence[Value], detail: str | Fraction = "") -> Value:
    if op in NULL_WITH_ARGUMENT and any(each.op == "null" for each in args):
        return null(kind)
    return Value(op, kind, args, detail)


def call(op: str, name: str, kind: ValueType, args: Sequence[Value]) -> Value:
    """A function of which a proof knows only that equal arguments give equal results."""
    return applied(op, kind, args, repr((name, [each.type.name for each in args])))


def retyped(value: Value, kind: ValueType) -> Value:
    """The same value in a type that can hold it."""
    if value.type == kind:
        return value
    if value.op in ("constant", "null"):
        return Value(value.op, kind, detail=value.detail)
    return retyped(value.args[0], kind) if value.op == "as" else Value("as", kind, [value])


def _joined(op: str, parts: Iterable[Value], neutral: Value, decisive: Value) -> Value:
    flat = (each for part in parts for each in (part.args if part.op == op else [part]))
    args = [each for each in dict.fromkeys(flat) if each != neutral]
    if decisive in args:
        return decisive
    return Value(op, BOOLEAN, args) if len(args) > 1 else next(iter(args), neutral)


def all_of(parts: Iterable[Value]) -> Value:
    return _joined("and", parts, TRUE, FALSE)


def any_of(parts: Iterable[Value]) -> Value:
    return _joined("or", parts, FALSE, TRUE)


def either(cases: Iterable[Value]) -> Value:
    """An OR of conditions of which no two can hold at once."""
    args = [each for each in cases if each != FALSE]
    return Value("either", BOOLEAN, args) if len(args) > 1 else next(iter(args), FALSE)


def conditions_of(condition: Value) -> tuple[Value, ...]:
    return condition.args if condition.op == "and" else () if condition == TRUE else (condition,)


def negated(value: Value) -> Value:
    if value.op in ("and", "or"):
        return (any_of if value.op == "and" else all_of)(map(negated, value.args))
    if value.op == "constant":
        return FALSE if value == TRUE else TRUE
    return value.args[0] if value.op == "not" else applied("not", BOOLEAN, [value])


def implies(condition: Value, consequence: Value) -> Value:
    return any_of([negated(holds(condition)), consequence])


def holds(value: Value) -> Value:
    """`value is true`."""
    if value.is_filled:
        return value
    if value.op in ("and", "or"):
        return (all_of if value.op == "and" else any_of)(map(holds, value.args))
    return FALSE if value.op == "null" else Value("holds", BOOLEAN, [value])


def is_null(value: Value) -> Value:
    if value.is_filled or value.op == "null":
        return FALSE if value.is_filled else TRUE
    if value.op in NULL_EXACTLY_WITH_ARGUMENT:
        return any_of(map(is_null, value.args))
    return Value("is_null", BOOLEAN, [value])


def is_present(value: Value) -> Value:
    return negated(is_null(value))


def same(left: Value, right: Value) -> Value:
    """`left is not distinct from right`."""
    if left == right:
        return TRUE
    if "null" in (left.op, right.op):
        return is_null(right if left.op == "null" else left)
    return Value("same", BOOLEAN, [left, right])


def all_same(left: Iterable[Value], right: Iterable[Value]) -> Value:
    return all_of(same(*pair) for pair in zip(left, right, strict=True))


def choose(condition: Value, then: Value, otherwise: Value) -> Value:
    condition = holds(condition)
    if condition.op == "constant" or then == otherwise:
        return then if condition == TRUE else otherwise
    if condition.op == "not":
        return choose(condition.args[0], otherwise, then)
    return Value("if", then.type, [condition, then, otherwise])


def _rebuilt(value: Value, args: list[Value]) -> Value:
    if of_list := _OF_LIST.get(value.op):
        return of_list(args)
    if of_each := _OF_EACH.get(value.op):
        return of_each(*args)
    if value.op == "as":
        return retyped(args[0], value.type)
    if value.body:
        return Value(value.op, value.type, args, value.detail, value.body)
    return applied(value.op, value.type, args, value.detail)


_OF_LIST = {"and": all_of, "or": any_of, "either": either}
_OF_EACH: dict[str, Callable[..., Value]] = {
    "not": negated,
    "holds": holds,
    "is_null": is_null,
    "same": same,
    "if": choose,
}


def substitution(values: Mapping[Value, Value]) -> Callable[[Value], Value]:
    """A function that puts these values for their variables, each of the variable's own type."""
    done, variables = dict(values), frozenset(values)

    def change(value: Value) -> Value:
        if variables.isdisjoint(value.free):
            return value
        if value not in done:
            done[value] = _rebuilt(value, [change(each) for each in value.args])
        return done[value]

    return change


def parts_of(values: Iterable[Value]) -> Iterator[Value]:
    """These values and all their arguments, each once and from left to right."""
    seen, pending = set(), list(values)[::-1]
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            yield value
            pending += value.args[::-1]
