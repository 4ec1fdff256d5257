"""Which conditions drop a row for its nulls.

    from orders as o left join refunds as r on r.order_id = o.id
    where r.kind in (3, 4) or r.paid > 0

An order with no refund has a null in each column of `r`. The condition is then null, so the row is
dropped and the left join is as good as an inner one. With `or r.kind is null` it would stay.
"""

import operator
from collections.abc import Callable, Hashable
from functools import partial

from sqlglot import exp

from dbt_dex.core.memo import remembered
from dbt_dex.semantics.chain import aggregates
from dbt_dex.semantics.terms import term
from dbt_dex.sql.parse import conjuncts
from dbt_dex.sql.spelling import columns_from, joins_of, sources_of

Nulls = set[int]
"""The `id` of each column that is taken to be null. Any other may hold anything."""
Outcomes = set[bool | None]
STRICT = (
    *(exp.Add, exp.Sub, exp.Mul, exp.Neg, exp.DPipe, exp.Cast, exp.Paren, exp.Abs, exp.Round),
    *(exp.Lower, exp.Upper, exp.Trim, exp.MD5, exp.DateTrunc, exp.TimestampTrunc),
)
"""What is null if any of its parts is, and only then."""
SPREADING = (*STRICT, exp.Div, exp.DateDiff, exp.DateAdd)
"""What is null if any of its parts is."""
_FIRST_SPREADS = (
    *(exp.Nullif, exp.Substring, exp.Left, exp.Right, exp.Replace, exp.Length, exp.Floor, exp.Ceil),
    *(exp.Date, exp.Year, exp.Month, exp.Day, exp.Mod, exp.IntDiv, exp.Collate),
)
_MATCHES = (exp.Like, exp.ILike, exp.RegexpLike, exp.RegexpFullMatch, exp.SimilarTo, exp.StartsWith)
COMPARISONS: dict[type[exp.Expr], Callable[[float, float], bool]] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
}


@partial(remembered, most=1024)
def rejected_nulls(condition: exp.Expr) -> frozenset[Hashable]:
    """The columns that cannot be null where it is true, but for those whose null it handles."""
    handling = (exp.Query, exp.Coalesce, exp.Case, exp.NullSafeEQ)
    columns: dict[Hashable, Nulls] = {}
    for node in condition.walk(prune=lambda node: isinstance(node, handling)):
        if isinstance(node, exp.Column):
            columns.setdefault(term(node), set()).add(id(node))
    return frozenset(each for each, nulls in columns.items() if rejects(condition, nulls))


def rejects(condition: exp.Expr, nulls: Nulls) -> bool:
    return True not in _outcomes(condition, nulls)


def is_null(value: exp.Expr, nulls: Nulls) -> bool:
    return isinstance(_reduced(value, nulls), exp.Null)


def unmatched_nulls(join: exp.Join) -> Nulls:
    """The columns that are null in the rows that a left, a right or a full join adds.

    Of a full join, these are the rows that a left join would lack.
    """
    assert join.parent
    sources = [join.this]
    if join.side in ("RIGHT", "FULL"):
        earlier = joins_of(join.parent)[: join.index]
        # A comma binds less tightly than a join, so what stands before it keeps its values.
        commas = [n for n, j in enumerate(earlier, 1) if not (j.args.get("on") or j.kind)]
        sources = sources_of(join.parent)[max(commas, default=0) : len(earlier) + 1]
    return set(map(id, columns_from(join.parent, {s.alias_or_name for s in sources} - {""})))


def drops(select: exp.Expr, nulls: Nulls, first_join: int = 0) -> bool:
    """Whether the WHERE, or an inner join from that place on, drops each row with these nulls."""
    joins = joins_of(select)[first_join:]
    inner = [join.args.get("on") for join in joins if not join.side and join.kind != "ANTI"]
    conditions = [
        each for clause in [select.args.get("where"), *inner] for each in conjuncts(clause)
    ]
    by_place = any(join.method in ("ASOF", "POSITIONAL") for join in joins)
    return not by_place and any(rejects(each, nulls) for each in conditions)


def drops_unmatched(join: exp.Join) -> bool:
    """Whether a later condition of its SELECT drops the rows that find no match."""
    assert join.parent
    return drops(join.parent, unmatched_nulls(join), (join.index or 0) + 1)


def _reduced(node: exp.Expr, nulls: Nulls) -> exp.Expr:
    """A null, or the part that a COALESCE or a CASE is left with, or else the node itself."""
    if id(node) in nulls:
        return exp.null()
    if isinstance(node, exp.Paren | exp.Alias):
        return _reduced(node.this, nulls)
    if isinstance(node, exp.Coalesce):
        parts = (_reduced(part, nulls) for part in [node.this, *node.expressions])
        first, *more = [part for part in parts if not isinstance(part, exp.Null)] or [exp.null()]
        return node if more and not isinstance(first, exp.Literal | exp.Boolean) else first
    if isinstance(node, exp.Case) and not node.this:
        for branch in node.args["ifs"]:
            if True in (taken := _outcomes(branch.this, nulls)):
                return _reduced(branch.args["true"], nulls) if taken == {True} else node
        return _reduced(node.args.get("default") or exp.null(), nulls)
    spreading = list(node.iter_expressions()) if isinstance(node, SPREADING) else []
    if isinstance(node, _FIRST_SPREADS):
        spreading = [node.this] if node.this else []
    elif isinstance(node, exp.Extract):
        spreading = [node.expression]
    elif isinstance(node, exp.DPipe) and not _joins_text(node):
        spreading = []
    return exp.null() if any(is_null(part, nulls) for part in spreading) else node


def _joins_text(node: exp.DPipe) -> bool:
    """Whether its last part is a text. On PostgreSQL, `||` of arrays passes over a null."""
    parts = list(node.flatten())
    return parts[-1].is_string and not any("{" in part.name for part in parts if part.is_string)


def _outcomes(condition: exp.Expr, nulls: Nulls) -> Outcomes:
    """All that a condition may give."""
    node = _reduced(condition, nulls)
    if isinstance(node, exp.Null | exp.Boolean):
        return {node.this}
    if isinstance(node, exp.And | exp.Or):
        deciding = isinstance(node, exp.Or)
        parts = [_outcomes(part, nulls) for part in node.flatten(unnest=False)]
        found: Outcomes = {deciding} if any(deciding in part for part in parts) else set()
        if all(part - {deciding} for part in parts):
            found |= {None} if any(None in part for part in parts) else set()
            found |= {not deciding} if all((not deciding) in part for part in parts) else set()
        return found
    found = _outcomes(node.this, nulls) if isinstance(node, exp.Not) else _tested(node, nulls)
    if isinstance(node, exp.Not) or node.args.get("negate"):
        return {None if each is None else not each for each in found}
    return found


def _tested(node: exp.Expr, nulls: Nulls) -> Outcomes:
    """All that one predicate may give."""
    if isinstance(node, exp.Escape):
        return _outcomes(node.this, nulls)
    if isinstance(node, exp.Is) and isinstance(node.expression, exp.Boolean):
        return {each is node.expression.this for each in _outcomes(node.this, nulls)}
    if isinstance(node, exp.Is) and node.expression == exp.null() and is_null(node.this, nulls):
        return {True}
    if isinstance(node, exp.Exists) and isinstance(query := node.this.unnest(), exp.Select):
        is_empty = not aggregates(query) and drops(query, nulls, len(joins_of(query)))
        return {False} if is_empty else {True, False}
    if isinstance(node, exp.In) and node.expressions:
        tested = _reduced(node.this, nulls)
        return {each for item in node.expressions for each in _compared(exp.EQ, tested, item)}
    if isinstance(node, exp.In | exp.Between) and is_null(node.this, nulls):
        return {None} if isinstance(node, exp.Between) else {None, False}  # a subquery may be empty
    if isinstance(node, exp.Between) and not node.args.get("symmetric"):
        tested, low, high = (_reduced(node.args[key], nulls) for key in ("this", "low", "high"))
        if True not in _compared(exp.GTE, tested, low) & _compared(exp.LTE, tested, high):
            return {None, False}
    if isinstance(node, (*COMPARISONS, *_MATCHES, exp.NullSafeEQ)):
        return _compared(type(node), _reduced(node.this, nulls), _reduced(node.expression, nulls))
    return {True, False, None}


def _compared(kind: type[exp.Expr], left: exp.Expr, right: exp.Expr) -> Outcomes:
    sides = (left, right)
    if any(isinstance(side, exp.Null) for side in sides):
        if kind is exp.NullSafeEQ:
            return {False} if any(isinstance(s, exp.Literal) for s in sides) else {True, False}
        if isinstance(right, exp.Any | exp.All | exp.Anonymous):  # which may range over no rows
            return {None, False} if isinstance(right, exp.Any) else {True, False, None}
        return {None}
    if kind in COMPARISONS and left.is_int and right.is_int:
        return {COMPARISONS[kind](int(left.to_py()), int(right.to_py()))}
    if kind in (exp.EQ, exp.NEQ) and all(s.is_string or isinstance(s, exp.Boolean) for s in sides):
        if left == right:
            return {kind is exp.EQ}
        # Texts may be one date or number, and an engine may ignore case or trailing spaces.
        words = {str(side.this).lower().strip() for side in sides}
        if len(words) == 2 and not any(map(str.isdigit, "".join(words))):
            return {kind is exp.NEQ}
    return {True, False, None}
