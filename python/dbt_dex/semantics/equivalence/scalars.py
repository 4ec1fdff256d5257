"""Read the expressions of one SELECT as values.

`coalesce(a, 0)` becomes "0 if `a` is null, else `a`", as does the CASE that says so. `a in (select
...)` is true if a row exists that equals `a`, and else null if one exists that might.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from dbt_dex.semantics.equivalence import aggregates, bags, syntax
from dbt_dex.semantics.equivalence import datatypes as types
from dbt_dex.semantics.equivalence.calendar import date_part
from dbt_dex.semantics.equivalence.datatypes import BOOLEAN, EXACT_KINDS, ValueType, signature
from dbt_dex.semantics.equivalence.operators import Operators
from dbt_dex.semantics.equivalence.syntax import Unread, has_only
from dbt_dex.semantics.equivalence.values import (
    FALSE,
    TRUE,
    Bag,
    Value,
    all_of,
    any_of,
    choose,
    holds,
    is_null,
    negated,
    null,
    number,
)

Sources = Mapping[str, Mapping[str, Value]]
"""The columns in sight, by their source's alias and their name."""
_COMPARISONS: dict[type, tuple[str, bool, bool]] = {
    exp.EQ: ("equal", False, False),
    exp.NEQ: ("equal", False, True),
    exp.LT: ("less", False, False),
    exp.GT: ("less", True, False),
    exp.LTE: ("at most", False, False),
    exp.GTE: ("at most", True, False),
    exp.NullSafeEQ: ("same", False, False),
    exp.NullSafeNEQ: ("same", False, True),
}
"""The operator, whether its sides are swapped, and whether it is negated."""
_ARITHMETIC: dict[type, str] = {exp.Add: "add", exp.Sub: "subtract", exp.Mul: "multiply"}
_KEEP_NULLS = (exp.Upper, exp.Lower, exp.Length, exp.Like, exp.ILike)
"""On texts, these are null exactly where an argument is."""
_PASS_NULLS = (exp.Div, exp.IntDiv, exp.Mod, exp.Round, exp.Abs, exp.Floor, exp.Ceil, exp.TryCast)
_PASS_NULLS_TOO = (exp.Trim, exp.Substring, exp.DateTrunc, exp.TimestampTrunc, exp.Extract)
_TEXTS = (exp.Upper, exp.Lower, exp.Trim, exp.Substring, exp.Replace, exp.Left, exp.Right)
_JOINED_TEXTS = (exp.DPipe, exp.Concat, exp.ConcatWs)
_LOOSE = (exp.Array, exp.Struct, exp.Map, exp.Interval)


@dataclass
class Scalars:
    """Reads expressions at one stage of a SELECT."""

    operators: Operators
    sources: Sources
    subquery: Callable[[exp.Expr, Sources], Bag]
    known: Mapping[exp.Expr, Value] = field(default_factory=dict)
    """The keys and aggregates of a GROUP BY."""
    outputs: Mapping[str, Value] = field(default_factory=dict)
    """What a name without a source stands for."""
    rows: Bag | None = None
    """What a window sees."""

    def value(self, node: exp.Expr) -> Value:
        while isinstance(node, exp.Paren | exp.Alias):
            node = node.this
        if self.known and node in self.known:
            return self.known[node]
        if node.args.get("negate"):
            return negated(self._unnegated(node))
        return self._unnegated(node)

    def condition(self, node: exp.Expr) -> Value:
        return self.operators.cast(self.value(node), BOOLEAN)

    def _unnegated(self, node: exp.Expr) -> Value:
        for read in (self._leaf, self._logic, self._choice, self._computed):
            if found := read(node):
                return found
        return date_part(node, self.value, self.operators.dialect) or self._function(node)

    def _leaf(self, node: exp.Expr) -> Value | None:
        match node:
            case exp.Column():
                columns = self.sources.get(node.table, {}) if node.table else self.outputs
                if node.is_star or node.name not in columns or not has_only(node, "this", "table"):
                    raise Unread(f"the column `{node.name}` of unknown origin")
                return columns[node.name]
            case exp.Literal() if node.is_string:
                return Value("constant", types.TEXT_LITERAL, detail=node.name)
            case exp.Literal():
                return self.operators.numeral(node.name)
            case exp.Null():
                return null(types.UNTYPED_NULL)
            case exp.Boolean():
                return TRUE if node.this else FALSE
            case exp.Window() if self.rows:
                return aggregates.window(node, self.rows, self.value, self.operators)
            case exp.Subquery():
                rows = bags.simplified(self._one_column(node))
                [value] = rows.outputs
                if rows.variables:
                    return bags.summary("only", value.type, rows)
                return choose(rows.condition, value, null(value.type))
        return None

    def _logic(self, node: exp.Expr) -> Value | None:
        match node:
            case exp.And() | exp.Or():
                parts = map(self.condition, node.flatten(unnest=False))
                return all_of(parts) if isinstance(node, exp.And) else any_of(parts)
            case exp.Not():
                return negated(self.condition(node.this))
            case exp.Is(expression=exp.Null()):
                return is_null(self.value(node.this))
            case exp.Is(expression=exp.Boolean()):
                value = self.condition(node.this)
                return holds(value if node.expression.this else negated(value))
            case exp.Exists(this=exp.Query()):
                return bags.exists(self.subquery(node.this, self.sources))
            case exp.In() if node.args.get("query"):
                return self._for_any(exp.EQ, node.this, node.args["query"])
            case exp.In() if node.expressions and has_only(node, "this", "expressions"):
                if any(isinstance(each, exp.Query) for each in node.expressions):
                    raise Unread("a subquery in a list")
                if values := self._alike([node.this, *node.expressions]):
                    return any_of(self._compare(exp.EQ, values[0], each) for each in values[1:])
            case exp.Between() if has_only(node, "this", "low", "high"):
                if values := self._alike([node.this, node.args["low"], node.args["high"]]):
                    pairs = (values[1], values[0]), (values[0], values[2])
                    return all_of(self._compare(exp.LTE, *pair) for pair in pairs)
            case exp.Binary() if type(node) in _COMPARISONS:
                if not isinstance(right := node.right, exp.Any | exp.All):
                    return self._compare(type(node), self.value(node.left), self.value(right))
                if isinstance(right.this, exp.Query):
                    is_all = isinstance(right, exp.All)
                    return self._for_any(type(node), node.left, right.this, is_all)
        return None

    def _compare(self, comparison: type[exp.Expr], left: Value, right: Value) -> Value:
        op, is_swapped, is_negated = _COMPARISONS[comparison]
        found = self.operators.compare(op, *((right, left) if is_swapped else (left, right)))
        return negated(found) if is_negated else found

    def _alike(self, nodes: Sequence[exp.Expr]) -> list[Value] | None:
        """Their values, if comparing them in pairs is the same as giving them all one type."""
        values = [self.value(each) for each in nodes]
        given = [each.type for each in values if each.op != "null"]
        kinds, firm = {each.kind for each in given}, set(given) - {types.TEXT_LITERAL}
        is_exact = kinds <= EXACT_KINDS or kinds <= {"date", "moment"} or kinds == {"text"}
        is_one_type = len(set(given[1:])) <= 1 or (len(firm) == 1 and values[0].type in firm)
        return values if is_exact or is_one_type else None

    def _one_column(self, query: exp.Expr) -> Bag:
        rows = self.subquery(query, self.sources)
        if len(rows.outputs) != 1:
            raise Unread("a subquery of several columns")
        return rows

    def _for_any(
        self, comparison: type[exp.Expr], left: exp.Expr, query: exp.Expr, is_all: bool = False
    ) -> Value:
        rows = self._one_column(query)
        pair = self.value(left), rows.outputs[0]
        common = self.operators.types.common(each.type for each in pair)
        if self.operators.dialect == "duckdb" and common.kind == "exact" and common.scale is None:
            raise Unread("a subquery whose decimals are rounded to be compared")
        test = self._compare(comparison, *pair)
        is_met = bags.exists(rows.where(negated(test) if is_all else test))
        found = any_of([is_met, all_of([bags.exists(rows.where(is_null(test))), null(BOOLEAN)])])
        return negated(found) if is_all else found

    def _choice(self, node: exp.Expr) -> Value | None:
        match node:
            case exp.Case():
                branches, tests = node.args["ifs"], [each.this for each in node.args["ifs"]]
                if not node.this:
                    conditions = list(map(self.condition, tests))
                elif values := self._alike([node.this, *tests]):
                    conditions = [self._compare(exp.EQ, values[0], each) for each in values[1:]]
                else:
                    raise Unread("a CASE that compares several types")
                results = [*(each.args["true"] for each in branches), node.args.get("default")]
                return self._first(conditions, [self.value(r or exp.null()) for r in results])
            case exp.If():
                results = [node.args["true"], node.args.get("false") or exp.null()]
                return self._first([self.condition(node.this)], list(map(self.value, results)))
            case exp.Coalesce() if has_only(node, "this", "expressions"):
                given = self.operators.unified([*map(self.value, [node.this, *node.expressions])])
                return self._first([negated(is_null(each)) for each in given[:-1]], given)
            case exp.Nullif():
                value, other = self.value(node.this), self.value(node.expression)
                if self.operators.types.common([value.type, other.type]) == value.type or (
                    self.operators.dialect == "duckdb"
                ):
                    is_equal = self._compare(exp.EQ, value, other)
                    return self._first([is_equal], [null(types.UNTYPED_NULL), value])
            case exp.Greatest() | exp.Least() if self.operators.dialect in types.NEVER_ROUND:
                given = self.operators.unified([*map(self.value, [node.this, *node.expressions])])
                found, beats = given[0], exp.GT if isinstance(node, exp.Greatest) else exp.LT
                for each in given[1:]:
                    wins = any_of([is_null(found), self._compare(beats, each, found)])
                    found = choose(wins, each, found)
                return found if found.type.kind != "loose" else None
        return None

    def _first(self, conditions: Sequence[Value], results: Sequence[Value]) -> Value:
        *branches, found = self.operators.unified(results)
        for condition, result in zip(conditions[::-1], branches[::-1], strict=True):
            found = choose(condition, result, found)
        return found

    def _computed(self, node: exp.Expr) -> Value | None:
        operators = self.operators
        if op := _ARITHMETIC.get(type(node)):
            return operators.arithmetic(op, self.value(node.this), self.value(node.expression))
        if isinstance(node, exp.Neg):
            return operators.minus(self.value(node.this))
        if type(node) is exp.Cast and has_only(node, "this", "to"):
            to = operators.types.named(node.to.sql(operators.dialect))
            return operators.cast(self.value(node.this), to)
        if isinstance(node, exp.Abs) and (value := self.value(node.this)).type.scale == 0:
            is_negative = operators.compare("less", value, number(0, types.WHOLE))
            return operators.as_column(choose(is_negative, operators.minus(value), value))
        return None

    def _function(self, node: exp.Expr) -> Value:
        syntax.require_scalar(node)
        if not syntax.is_operand(node) or isinstance(node, (exp.Window, *aggregates.WRAPPERS)):
            raise Unread(syntax.name_of(node))
        operands: list[exp.Expr] = []
        name = syntax.spelled(node, operands, without=["negate"])
        args = [self.value(each) for each in operands]
        are_texts = all(each.type.kind == "text" for each in args)
        op = "call"
        if not node.find(exp.Any, exp.All):
            if isinstance(node, (*_KEEP_NULLS, exp.DPipe)) and are_texts:
                op = "strict"
            elif isinstance(node, (*_KEEP_NULLS, *_PASS_NULLS, *_PASS_NULLS_TOO)):
                op = "partial"
        return self.operators.function(op, name, self._type_of(node, name, args), args)

    def _type_of(self, node: exp.Expr, name: str, args: Sequence[Value]) -> ValueType:
        dialect, kinds = self.operators.dialect, [each.type.kind for each in args]
        if isinstance(node, exp.Predicate | exp.Escape):
            return BOOLEAN
        if isinstance(node, exp.CurrentDate):
            return types.DATE
        if isinstance(node, exp.Div) and dialect == "duckdb" and set(kinds) <= EXACT_KINDS:
            return types.DOUBLE
        # A literal argument, such as a scale or a format, can decide a function's type.
        constants = [each.detail for each in args if each.op == "constant"]
        parts = name, [each.type for each in args], constants
        is_joined = isinstance(node, _JOINED_TEXTS) and "text" in kinds
        is_text = isinstance(node, _TEXTS) and kinds[:1] == ["text"]
        if is_text or (is_joined and not {"loose", "other"} & set(kinds)):
            return types.TEXT if dialect in types.NEVER_ROUND else signature("text", parts)
        if isinstance(node, exp.Length):
            return signature("whole", parts)
        return signature("loose" if isinstance(node, _LOOSE) else "other", parts)
