"""The dependencies that one condition, one expression or one outer join gives.

    select cast(o.id as text) as code from orders as o left join people as p on p.id = o.buyer

Among the rows that pass the condition, `o.buyer` fixes `p.id`. `o.id` fixes `code`, and `code`
fixes `o.id` if the cast loses nothing. What `p.email` fixed within `people` it may fix no longer,
since a person with no email now agrees with an order that has no person.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

from sqlglot import exp

from dbt_dex.semantics.facts import ROW, Dependency, Evidence, Passes, because, depends, plainest
from dbt_dex.semantics.terms import is_first, outer_columns, term, terms, why_repeatable
from dbt_dex.sql.parse import own_nodes
from dbt_dex.sql.types import Type, is_lossless

TypeOf = Callable[[exp.Expr], Type]
_CONDITION = because("structure", "a condition")
_EXPRESSION = because("structure", "an expression")
_IS_BOOLEAN = because("guess", "a column that stands as a condition is a boolean")
_SAME_TYPE = because("guess", "a comparison does not convert two values into one")
_CAST_IS_EXACT = because("guess", "a cast to text keeps values apart")
_NO_NULL_ROW = because("guess", "no row looks like the nulls of an outer join")
_FLOATS = ("float", "double")


def of_condition(condition: exp.Expr, type_of: TypeOf) -> Iterator[Dependency]:
    """What holds among the rows that pass it."""
    condition = condition.unnest()
    is_test = isinstance(condition, exp.Is) and not condition.args.get("negate")
    if is_test and condition.expression == exp.true():
        condition = condition.this.unnest()
    elif is_test and isinstance(condition.expression, exp.Null | exp.Boolean):
        yield depends((), term(condition.this), _CONDITION)
    if isinstance(condition, exp.Column):
        is_boolean = type_of(condition).family == "boolean"
        yield depends((), term(condition), _CONDITION if is_boolean else _IS_BOOLEAN)
        yield depends((), Passes(term(condition), "true"), _CONDITION)
    if held := is_first(condition):
        yield depends((), Passes(term(held), "at most 1"), _CONDITION)
    if not isinstance(condition, exp.EQ | exp.NullSafeEQ) or condition.find(exp.Any, exp.All):
        return
    for one, other in ((condition.left, condition.right), (condition.right, condition.left)):
        if other in (exp.true(), exp.Literal.number(1)):
            yield depends((), Passes(term(one), "true"), _CONDITION)
        if (repeatable := why_repeatable(other)) is not None:
            evidence = _SAME_TYPE if _may_convert(type_of(one), type_of(other)) else _CONDITION
            for fixed, exact in [(one, Evidence()), *_before_casts(one, type_of)]:
                yield depends(outer_columns(other), term(fixed), evidence | repeatable | exact)


def _may_convert(one: Type, other: Type) -> bool:
    """Whether two values of `one` may equal one of `other`, as '1' and '01' both equal 1."""
    if one.family in ("text", None):
        return other.family != "text"
    return other.base in _FLOATS and one.base not in _FLOATS


def of_expression(node: exp.Expr, type_of: TypeOf) -> Iterator[Dependency]:
    """What an expression of the SELECT list is fixed by, and what it fixes."""
    if isinstance(node, exp.Column) or any(isinstance(n, exp.Query) for n in own_nodes(node)):
        return
    if (repeatable := why_repeatable(node)) is not None:
        yield depends(terms(node.find_all(exp.Column)), term(node), _EXPRESSION | repeatable)
        for inner, evidence in _before_casts(node, type_of):
            if isinstance(inner, exp.Column):
                yield depends([term(node)], term(inner), _EXPRESSION | evidence)


def _before_casts(node: exp.Expr, type_of: TypeOf) -> Iterator[tuple[exp.Expr, Evidence]]:
    """What it is under each cast that keeps values apart, as one to a date does not."""
    evidence = Evidence()
    while isinstance(node := node.unnest(), exp.Cast):
        old, new = type_of(node.this), type_of(node)
        is_spelled_whole = old.base in ("int", "bigint", "smallint", "decimal", "date", "uuid")
        is_text = node.to.is_type("text", "varchar") and not node.to.expressions
        if not (old.known and (is_lossless(old, new) or (is_spelled_whole and is_text))):
            if not node.to.is_type(*exp.DataType.TEXT_TYPES):
                return
            evidence = _CAST_IS_EXACT
        node = node.this.unnest()
        yield node, evidence


def with_null_rows(
    rules: Iterable[Dependency], not_null: Mapping[Hashable, Evidence]
) -> Iterator[Dependency]:
    """What still holds of one side of an outer join, once a row of nulls is among its own."""
    for rule in rules:
        if any(isinstance(each, Passes) or _is_row(each) for each in rule.given):
            yield rule
        elif rule.given:
            apart = plainest([*map(not_null.get, rule.given), _NO_NULL_ROW]) or Evidence()
            yield rule._replace(evidence=rule.evidence | apart)


def _is_row(each: Hashable) -> bool:
    return isinstance(each, tuple) and each[1] == ROW
