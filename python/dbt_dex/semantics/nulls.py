"""Where the nulls of an expression can come from, and when it has none.

    select coalesce(r.amount, 0) as refunded, r.amount + o.fee as cost
    from orders as o left join refunds as r on r.order_id = o.id

`refunded` is never null. The `absences` of `cost` are the left join, and the two tables' columns.
"""

from collections.abc import Callable, Hashable, Mapping

from sqlglot import exp

from dbt_dex.semantics.chain import is_windowed
from dbt_dex.semantics.column_origins import ColumnOrigins, branches, outer_joins, source_of
from dbt_dex.semantics.facts import Evidence, because, plainest, together
from dbt_dex.semantics.null_filters import COMPARISONS, SPREADING, STRICT, rejected_nulls
from dbt_dex.semantics.terms import grouping, is_rolled_up, term
from dbt_dex.sql.parse import conjuncts
from dbt_dex.sql.spelling import joins_of
from dbt_dex.sql.types import Type

_AGGREGATES = (exp.Sum, exp.Min, exp.Max, exp.Avg, exp.Filter, exp.AnyValue)
_COUNTS = (exp.Count, exp.RowNumber, exp.Rank, exp.DenseRank)
_NEVER_NULL = (
    *(exp.Literal, exp.Boolean, exp.DataType, exp.Var, exp.CurrentDate, exp.CurrentTimestamp),
    *(exp.Is, exp.Exists),
)
_AS_ITS_PARTS: tuple[type[exp.Expr], ...] = (
    *STRICT,
    *COMPARISONS,
    *(exp.Like, exp.ILike, exp.Not, exp.And, exp.Or, exp.Interval),
)
_BY_ITS_FORM = because("structure", "an expression that gives no null")
_NO_JSON = because("guess", "a value that is cast is no JSON null")


def why_not_null(
    value: exp.Expr,
    select: exp.Select,
    not_null: Mapping[Hashable, Evidence],
    type_of: Callable[[exp.Expr], Type],
) -> Evidence | None:
    """The evidence that an expression of a SELECT, whose rows have these columns, is never null."""

    def why(node: exp.Expr) -> Evidence | None:
        if isinstance(node.this if isinstance(node, exp.Window) else node, _COUNTS):
            return _BY_ITS_FORM
        if is_rolled_up(select) and node.find(exp.Column) and not node.find(exp.AggFunc):
            return None  # a total's row has a null for whatever is grouped by
        if isinstance(node, exp.Column):
            return not_null.get(term(node))
        if isinstance(node, exp.Coalesce):
            return plainest(map(why, node.iter_expressions()))
        if isinstance(node, exp.Case):
            return together(map(why, branches(node))) if node.args.get("default") else None
        if isinstance(node, exp.Sum | exp.Min | exp.Max | exp.Avg) and not is_windowed(node):
            # With nothing to group by, an empty input gives one row of nulls.
            has_groups = any(key.find(exp.Column) for key in grouping(select))
            return why(node.this) if has_groups else None
        if isinstance(node, _AS_ITS_PARTS) and not isinstance(node, exp.TryCast):
            needed = [why(part) for part in node.iter_expressions()]
            plain = ("number", "text", "time", "boolean", "uuid")
            if isinstance(node, exp.Cast) and type_of(node.this).family not in plain:
                needed.append(_NO_JSON)
            return together(needed)
        return _BY_ITS_FORM if isinstance(node, _NEVER_NULL) else None

    return why(value)


def operands(node: exp.Expr, aggregates: bool = False) -> list[exp.Expr]:
    """The parts whose null makes this null. With `aggregates`, a null in each row of a group."""
    if isinstance(node, SPREADING):
        return list(node.iter_expressions())
    if aggregates and isinstance(node, exp.Coalesce) and len(node.expressions) == 1:
        # Two columns of one source are absent together.
        sides = [{c.table for c in part.find_all(exp.Column)} for part in node.iter_expressions()]
        return (
            [node.this] if sides[0] == sides[1] and len(sides[0]) == 1 and _is_outer(node) else []
        )
    return [node.this] if aggregates and isinstance(node, _AGGREGATES) else []


def _is_outer(node: exp.Expr) -> bool:
    return all(map(outer_joins, node.find_all(exp.Column)))


def filters(select: exp.Expr) -> list[exp.Expr]:
    """The conditions that every row of a SELECT passes."""
    inner = (j for j in joins_of(select) if not j.side and j.kind != "ANTI")
    clauses = [select.args.get("where"), *(join.args.get("on") for join in inner)]
    return [each for clause in clauses for each in conjuncts(clause)]


def absences(origins: ColumnOrigins, value: exp.Expr, aggregates: bool = False) -> list[exp.Expr]:
    """The outer joins whose lack of a match, and the tables' columns whose null, make it null."""
    found: dict[int, exp.Expr] = {}
    seen, pending = set(), [value]
    while pending:
        if id(node := pending.pop()) in seen:
            continue
        seen.add(id(node))
        if not isinstance(node, exp.Column):
            pending += operands(node, aggregates)
            continue
        select = (source := source_of(node)) and source.parent_select
        filled = {t for each in filters(select) for t in rejected_nulls(each)} if select else set()
        if term(node) in filled and not node.find_ancestor(exp.Where, exp.Join):
            continue
        if node.find_ancestor(exp.Where, exp.Join) or all(
            each[0] != node.table for each in filled if isinstance(each, tuple)
        ):
            found |= {id(join): join for join in outer_joins(node)}
        if isinstance(below := origins.step(node), list):
            pending += below
        else:
            found[id(node)] = node
    return list(found.values())
