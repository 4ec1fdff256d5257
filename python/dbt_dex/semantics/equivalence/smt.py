"""Write values in SMT-LIB, the language of solvers.

Each value is two terms: whether it is null, and what it is if not. A table is a sort with one more
element than it has rows, and a column is a function on that sort.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from dbt_dex.semantics.equivalence.bags import opened
from dbt_dex.semantics.equivalence.datatypes import ValueType
from dbt_dex.semantics.equivalence.values import Value

_SORTS = {"boolean": "Bool", "whole": "Int", "date": "Int"}
_BLANKS = {"Bool": "false", "Int": "0", "Real": "0.0"}
_SYMBOLS = {"equal": "=", "less": "<", "add": "+", "multiply": "*"}
_DEEPEST = 5


class Encoded(NamedTuple):
    """A value as a solver sees it."""

    is_null: str
    value: str


def _any(terms: Iterable[str]) -> str:
    kept = [each for each in terms if each != "false"]
    return f"(or {' '.join(kept)})" if len(kept) > 1 else next(iter(kept), "false")


def _let(bindings: Sequence[str], term: str) -> str:
    return "".join(f"(let ({each}) " for each in bindings) + term + ")" * len(bindings)


class Script:
    """One question. Only so many EXISTS are spelled out; the others are unknown functions."""

    def __init__(self, openings: int) -> None:
        self.openings = openings
        self.is_whole = True
        """Whether nothing that is known of a bag was left out."""
        self.encoded: dict[Value, Encoded] = {}
        self._names: dict[object, str] = {}
        self._declarations: list[str] = []
        self._assertions: list[str] = []
        self._texts: dict[str, None] = {}
        self._bindings: list[list[str]] = [[]]
        self._depths: dict[Value, int] = {}

    def require(self, condition: Value, switch: str = "true") -> None:
        is_null, value = self._encode(condition)
        self._assertions.append(f"(=> {switch} (and (not {is_null}) {value}))")

    def switch(self, name: str) -> str:
        """A condition that the solver can be asked to assume."""
        return self._function(("switch", name), [], "Bool")

    def is_ground(self, value: Value) -> bool:
        """Whether it means something outside of an EXISTS."""
        return value.free.isdisjoint(self._depths)

    def text(self) -> str:
        distinct = [f"(distinct {' '.join(self._texts)})"] if len(self._texts) > 1 else []
        whole = _let(self._bindings[0], f"(and {' '.join(self._assertions + distinct)})")
        return "\n".join([*self._declarations, f"(assert {whole})"])

    def _sort(self, kind: ValueType) -> str:
        if kind.kind != "row":
            return _SORTS.get(kind.kind, "Real")
        if kind not in self._names:
            self._names[kind] = name = f"T{len(self._names)}"
            self._declarations.append(f"(declare-sort {name} 0) (declare-const no{name} {name})")
        return self._names[kind]

    def _blank(self, kind: ValueType) -> str:
        sort = self._sort(kind)
        return _BLANKS.get(sort, f"no{sort}")

    def _function(self, key: object, args: Sequence[tuple[str, str]], sort: str) -> str:
        sorts = " ".join(each for each, _ in args)
        if (key := (key, sorts, sort)) not in self._names:
            self._names[key] = name = f"f{len(self._names)}"
            self._declarations.append(f"(declare-fun {name} ({sorts}) {sort})")
        name = self._names[key]
        return f"({name} {' '.join(term for _, term in args)})" if args else name

    def _encode(self, value: Value) -> Encoded:
        if value not in self.encoded:
            terms = list(self._terms(value))
            depth = max((self._depths.get(each, 0) for each in value.free), default=0)
            for n, term in enumerate(terms):
                if term.startswith("("):
                    terms[n] = f"v{len(self.encoded)}_{n}"
                    self._bindings[depth].append(f"({terms[n]} {term})")
            self.encoded[value] = Encoded(*terms)
        return self.encoded[value]

    def _as(self, value: Value, sort: str) -> str:
        term, own = self._encode(value).value, self._sort(value.type)
        if own == "Bool" and sort != own:
            term, own = f"(ite {term} 1 0)", "Int"
        return term if own == sort else f"(to_real {term})"

    def _terms(self, value: Value) -> tuple[str, str]:
        op, sort = value.op, self._sort(value.type)
        args = [self._encode(each) for each in value.args]
        has_null = _any(each.is_null for each in args)
        match op:
            case "null":
                return "true", self._blank(value.type)
            case "constant":
                return "false", self._constant(value.detail, sort)
            case "variable":
                term = self._function(value, [], sort)
                if value.type.kind == "row":
                    return f"(= {term} no{sort})", term
                return self._function((value, "null"), [], "Bool"), term
            case "and" | "or" | "either":
                sign = "(not {})" if op == "and" else "{}"
                decides = _any(f"(and (not {n}) {sign.format(term)})" for n, term in args)
                is_null = "false" if value.is_filled else f"(and {has_null} (not {decides}))"
                return is_null, sign.format(decides)
            case "not":
                return has_null, f"(not {args[0].value})"
            case "holds":
                return "false", f"(and (not {has_null}) {args[0].value})"
            case "is_null":
                return "false", has_null
            case "if":
                test, then, otherwise = args
                is_null = f"(ite {test.value} {then.is_null} {otherwise.is_null})"
                return is_null, f"(ite {test.value} {then.value} {otherwise.value})"
            case "as":
                return has_null, self._as(value.args[0], sort)
            case "floor":
                return has_null, f"(to_int {self._as(value.args[0], 'Real')})"
            case "add" | "multiply":
                return has_null, self._binary(_SYMBOLS[op], value, sort)
            case "equal" | "less":
                return has_null, self._binary(_SYMBOLS[op], value, self._shared_sort(value))
            case "same":
                are_equal = self._binary("=", value, self._shared_sort(value))
                if value.args[0].type.kind == "row":
                    return "false", are_equal
                both_null = f"(and {args[0].is_null} {args[1].is_null})"
                return "false", f"(ite {has_null} {both_null} {are_equal})"
            case "exists":
                return "false", self._exists(value)
        self.is_whole &= not value.body
        return self._unknown(value)

    def _shared_sort(self, value: Value) -> str:
        sorts = {self._sort(each.type) for each in value.args}
        if len(sorts) > 1:
            return "Real"
        return "Int" if value.op == "less" and sorts == {"Bool"} else sorts.pop()

    def _binary(self, symbol: str, value: Value, sort: str) -> str:
        return f"({symbol} {' '.join(self._as(each, sort) for each in value.args)})"

    def _constant(self, given: str | Fraction, sort: str) -> str:
        if isinstance(given, str):  # texts differ, and a collation decides their order
            name = self._function(("text", given), [], sort)
            self._texts[name] = None
            return name
        if sort == "Bool":
            return "true" if given else "false"
        size = abs(given.numerator)
        term = str(size) if sort == "Int" else f"(/ {size}.0 {given.denominator}.0)"
        return f"(- {term})" if given < 0 else term

    def _unknown(self, value: Value) -> tuple[str, str]:
        passes_nulls, args = value.op in ("column", "strict", "partial"), []
        for each in value.args:
            (is_null, term), sort = self._encode(each), self._sort(each.type)
            if passes_nulls or each.type.kind == "row":
                args.append((sort, term))
            else:
                blanked = f"(ite {is_null} {self._blank(each.type)} {term})"
                args += [("Bool", is_null), (sort, blanked)]
        key = value.op, value.detail, value.type
        nulls = [self._encode(each).is_null for each in value.args if passes_nulls]
        if value.op != "strict" and not value.is_filled:
            nulls.append(self._function((key, "null"), args, "Bool"))
        return _any(nulls), self._function(key, args, self._sort(value.type))

    def _exists(self, value: Value) -> str:
        if self.openings <= 0 or len(self._bindings) > _DEEPEST:
            self.is_whole = False
            return self._unknown(value)[1]
        self.openings -= 1
        bag, bound = opened(value), []
        self._bindings.append([])
        for each in bag.variables:
            name, sort = f"x{len(self._depths)}", self._sort(each.type)
            self._depths[each] = len(self._bindings) - 1
            is_row = each.type.kind == "row"
            bound.append(f"({name} {sort})" if is_row else f"({name} {sort}) ({name}n Bool)")
            self.encoded[each] = Encoded(f"(= {name} no{sort})" if is_row else f"{name}n", name)
        condition = self._encode(bag.condition).value
        return f"(exists ({' '.join(bound)}) {_let(self._bindings.pop(), condition)})"
