"""Where the nulls of an expression can come from."""

from sqlglot import exp

from dbt_dex.semantics.column_origins import ColumnOrigins, outer_joins, source_of
from dbt_dex.semantics.facts import SPREADING, rejected_nulls, term
from dbt_dex.sql.parse import conjuncts
from dbt_dex.sql.spelling import joins_of

_AGGREGATES = (exp.Sum, exp.Min, exp.Max, exp.Avg, exp.Filter, exp.AnyValue)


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
