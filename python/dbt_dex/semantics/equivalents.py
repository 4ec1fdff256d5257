"""Prove that a mutant gives the model's rows on every input that the tests upstream allow.

    select distinct id, coalesce(total, 0) as total from orders

Without its DISTINCT it is the same if `id` is a key, which assumes `unique` and `not_null` on
`orders.id`. Without its COALESCE it is the same if a `not_null` test guards `orders.total`.

These rules answer at once from the facts at the defect's place. `proven_whole` gives the mutant to
the prover of `diff`, which knows much more and takes a hundred times as long.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.pushdown_projections import pushdown_projections

from dbt_dex.project.relations import node_key
from dbt_dex.semantics import null_filters
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.chain import aggregates, is_not_null, is_windowed, reshaping
from dbt_dex.semantics.column_origins import outer_joins, query_of, source_of
from dbt_dex.semantics.equivalence import STEPS, Table, prove_equal
from dbt_dex.semantics.facts import Evidence, because, is_proof, together
from dbt_dex.semantics.reasoner import Reasoner
from dbt_dex.semantics.terms import (
    grouping,
    partition,
    term,
    unaliased,
    why_one_row,
    why_repeatable,
)
from dbt_dex.semantics.values import possible_values
from dbt_dex.sql.parse import conjuncts, own_nodes
from dbt_dex.sql.spelling import MIRRORED, columns_from, joins_of, sources_of

_UNREAD = "nothing reads the value"
_NUMBER = "dex_number"


class Harmless(NamedTuple):
    """Why a mutant changes nothing."""

    reason: str
    evidence: Evidence


def _proof(reason: str, *needed: Evidence | None) -> Harmless | None:
    evidence = together(needed)
    return Harmless(reason, evidence) if evidence is not None and is_proof(evidence) else None


def proven_whole(bound: BoundModel, mutated: str, tables: Mapping[str, Table]) -> Harmless | None:
    """For a mutant of the bound text, whatever its defect."""
    mutant = replace(bound, text=mutated)
    proof = prove_equal(bound.query, mutant.query, tables, bound.dialect, steps=STEPS // 5)
    if not proof.is_proven:
        return None
    tests = (because("test", each) for each in proof.assumes)
    return _proof("it gives the same rows on all data that passes the tests upstream", *tests)


class Equivalence:
    """Each method named after an operator proves that its defect at a node changes nothing."""

    def __init__(self, bound: BoundModel, reasoner: Reasoner) -> None:
        assert reasoner.for_proof
        self._bound, self._query, self._reasoner = bound, bound.query, reasoner
        self._nodes: dict[object, list[exp.Expr]] = {}
        for node in bound.query.walk():
            if place := _place(node):
                self._nodes.setdefault(place, []).append(node)

    def proof(self, operator: str, nodes: Sequence[exp.Expr]) -> Harmless | None:
        """For a defect at all of `nodes`, which are from a plain parse of the bound text."""
        if self._is_beyond_reach:
            return None
        proofs = [found for node in nodes if (found := self._proof_at(operator, node))]
        # Two conditions may each follow from the other, so no two proofs that use facts add up.
        add_up = len(nodes) == 1 or operator == "coalesce_dropped"
        if len(proofs) == len(nodes) and (add_up or {each.reason for each in proofs} == {_UNREAD}):
            return _proof(proofs[0].reason, *(each.evidence for each in proofs))
        return None

    @cached_property
    def _is_beyond_reach(self) -> bool:
        """Each of these makes nulls that a column's source does not tell of."""
        methods = {join.method for join in self._query.find_all(exp.Join)}
        kinds = (exp.Rollup, exp.Cube, exp.GroupingSets, exp.Connect, exp.MatchRecognize)
        return bool(methods & {"POSITIONAL", "ASOF"} or self._query.find(*kinds))

    def _proof_at(self, operator: str, written: exp.Expr) -> Harmless | None:
        found = self._nodes.get(_place(written), [])
        if found and self._unread.issuperset(map(id, found)):
            return _proof(_UNREAD)
        prove: Callable[..., Harmless | None] | None = getattr(self, operator, None)
        select = found[0].parent_select if len(found) == 1 else None
        return prove(found[0], select) if prove and select else None

    @cached_property
    def _unread(self) -> set[int]:
        """The `id` of each node in a column that no later query reads."""
        query = self._query
        if query.find(exp.Columns, exp.Pivot, exp.TableColumn, exp.PositionalColumn) or any(
            map(_hides_readers, query.walk())
        ):
            return set()
        copy = query.copy()
        for number, node in enumerate(copy.walk()):
            node.meta[_NUMBER] = number
        try:
            kept = {node.meta.get(_NUMBER) for node in pushdown_projections(copy).walk()}
        except (SqlglotError, RecursionError):
            return set()
        unread = [node for number, node in enumerate(query.walk()) if number not in kept]
        # A column that multiplies rows matters, whether or not it is read.
        columns = (node for node in unread if isinstance(node.parent, exp.Select))
        return set(map(id, unread)) if _proof(_UNREAD, *map(why_one_row, columns)) else set()

    def _why_filled(self, column: exp.Expr, but: exp.Expr | None = None) -> Evidence | None:
        """The evidence that it holds no null before the filters of its SELECT."""
        if not isinstance(column, exp.Column) or not (source := source_of(column)):
            return None
        if any(join is not but for join in outer_joins(column)):
            return None
        return self._reasoner.facts(source).not_null.get(column.name)

    def _is_divided(self, node: exp.Expr) -> bool:
        """Whether it reaches a division that rounds integers, so that its type matters too."""
        divisions = self._query.find_all(exp.Div, exp.IntDiv)
        return any(
            part is node
            for division in divisions
            if isinstance(division, exp.IntDiv) or division.args.get("typed")
            for part in self._bound.origins.walk(division, lambda n: list(n.iter_expressions()))
        )

    def coalesce_dropped(self, node: exp.Coalesce, select: exp.Select) -> Harmless | None:
        if not all(each.is_int for each in node.expressions) and self._is_divided(node):
            return None
        is_filtered = node.find_ancestor(exp.Where, exp.Join, exp.From, exp.Select) is select
        why = self._reasoner.rows(select).why_not_null if is_filtered else self._why_filled
        return _proof("its first value is never null", why(node.this))

    def predicate_removed(self, node: exp.Expr, _: exp.Select) -> Harmless | None:
        if isinstance(node.find_ancestor(exp.Where, exp.Select), exp.Where) and is_not_null(node):
            return _proof(
                "the column is never null", self._why_filled((node.find(exp.Is) or node).this)
            )
        return None

    def distinct_dropped(self, node: exp.Distinct, select: exp.Select) -> Harmless | None:
        on = node.args.get("on")
        values = [unaliased(select, each) for each in on.expressions] if on else select.selects
        apart = self._reasoner.rows(select).why_apart(values)
        return _proof("its rows are distinct already", apart, *map(why_one_row, select.selects))

    def count_distinct_dropped(self, node: exp.Distinct, select: exp.Select) -> Harmless | None:
        if not node.parent or is_windowed(node.parent):
            return None
        keys = [*grouping(select), *node.expressions]
        apart = self._reasoner.rows(select).why_apart(keys, grouped=False)
        return _proof("no value repeats within a group", apart)

    def aggregate_swapped(self, node: exp.Expr, select: exp.Select) -> Harmless | None:
        is_extreme = isinstance(node, exp.Min | exp.Max)
        if is_windowed(node) or (not is_extreme and self._is_divided(node)):
            return None
        rows, keys = self._reasoner.rows(select), grouping(select)
        one_value = rows.why_fixed([term(node.this)], keys) if is_extreme else None
        one_row = _proof("each group has one row", rows.why_apart(keys, grouped=False))
        return one_row or _proof("each group has one value", one_value)

    def window_partition(self, node: exp.Expr, select: exp.Select) -> Harmless | None:
        others = [each for each in partition(node.parent or node, select) if each is not node]
        fixed = self._reasoner.rows(select).why_fixed([term(node)], others)
        return _proof("the rest of the partition fixes it", fixed)

    def window_order(self, node: exp.Ordered, select: exp.Select) -> Harmless | None:
        keys = partition(node.find_ancestor(exp.Window) or node, select)
        fixed = self._reasoner.rows(select).why_fixed([term(node.this)], keys)
        return _proof("it has one value in each partition", fixed)

    def join_condition_dropped(self, node: exp.Expr, _: exp.Select) -> Harmless | None:
        if not isinstance(node, exp.EQ):
            return None
        join, sides = node.find_ancestor(exp.Join), [node.left, node.right]
        values, listed = possible_values(self._bound, self._reasoner, sides)
        filled = (self._why_filled(side, but=join) for side in sides)
        return _proof("both sides are one constant", listed, *filled) if len(values) == 1 else None

    def join_type(self, node: exp.Join, select: exp.Select) -> Harmless | None:
        places = [_place(join) or () for join in joins_of(select)]
        if not node.side and places != sorted(places):
            return None  # binding has reordered the inner joins, and their conditions with them
        if null_filters.drops_unmatched(node) or self._readers_drop(
            select, null_filters.unmatched_nulls(node)
        ):
            return _proof("a later condition drops the rows with no match")
        return _proof("the tests upstream give every row a match", self._why_matched(node))

    def _readers_drop(self, select: exp.Select, nulls: null_filters.Nulls) -> bool:
        """Whether each query that reads a SELECT drops what it makes of rows with these nulls."""
        names = {each.alias_or_name for each in select.selects if null_filters.is_null(each, nulls)}
        sources = [
            s for s in self._query.find_all(exp.Table, exp.Subquery) if query_of(s) is select
        ]
        if not (names and sources and _goes_row_by_row(select)):
            return False
        for source in sources:
            holder, reader = source.parent, source.parent_select
            is_changed = source.args.get("pivots") or source.args.get("sample")
            if not (reader and holder and holder.parent is reader) or is_changed:
                return False
            columns = columns_from(reader, {source.alias_or_name})
            own = {id(column) for column in columns if column.name in names}
            first_join = holder.index or 0
            if not (null_filters.drops(reader, own, first_join) or self._readers_drop(reader, own)):
                return False
        return True

    def _why_matched(self, join: exp.Join) -> Evidence | None:
        """The evidence of a foreign key that is never null, to a side that has all its rows."""
        on, origins, alias = conjuncts(join.args.get("on")), self._bound.origins, join.alias_or_name
        if join.side == "FULL" or len(on) != 1 or not isinstance(on[0], exp.EQ):
            return None
        sides = sorted((on[0].left, on[0].right), key=lambda side: side.text("table") == alias)
        if [side.text("table") == alias for side in sides] != [False, True]:
            return None
        columns = [column for side in sides for column in origins.renamed(side)]
        roots = [root for column in columns if (root := origins.root(column))]
        if len(columns) != 2 or len(roots) != 2 or not _has_every_row(join.this):
            return None
        (_, name), (parent, key) = roots
        child = source_of(columns[0]) if isinstance(columns[0], exp.Column) else None
        parents = [node_key(node) for node in self._bound.parents.get(parent, [])]
        for each in self._reasoner.facts(child).foreign_keys if child else ():
            if each.parent in parents and (each.columns, each.parent_columns) == ([name], [key]):
                return together([each.evidence, self._why_filled(sides[0])])
        return None

    def boundary(self, node: exp.Expr, _: exp.Select) -> Harmless | None:
        branch, case = node.parent, node.parent and node.parent.parent
        if not (isinstance(branch, exp.If) and isinstance(case, exp.Case)) or case.this:
            return None
        if not isinstance(node, exp.Binary) or self._reasoner.is_collated(node):
            return None
        is_last = case.args["ifs"][-1] is branch and node.arg_key == "this"
        sides, results = (node.left, node.right), (branch.args["true"], case.args.get("default"))
        if is_last and all(results) and set(map(term, results)) == set(map(term, sides)):
            unknown = map(why_repeatable, node.find_all(exp.Anonymous))
            return _proof("both branches give the same value on the boundary", *unknown)
        return None


def _place(node: exp.Expr) -> tuple[str, int, int] | None:
    """What a node is known by before and after it is bound: where its names stand."""
    if isinstance(node, exp.Query | exp.With | exp.CTE):
        return None
    whole = node
    if isinstance(node, exp.Distinct) and isinstance(node.parent, exp.Select):
        whole = node.parent.selects[0]
    elif isinstance(node, exp.Join):
        whole = sources_of(node.parent)[0] if node.parent and node.meta.get(MIRRORED) else node.this
    names = (each for each in whole.walk() if "start" in each.meta and each.arg_key != "db")
    if not (starts := [each.meta["start"] for each in names]):
        return None
    return node.key, min(starts), 0 if isinstance(node, exp.Join | exp.Distinct) else max(starts)


def _hides_readers(node: exp.Expr) -> bool:
    """Whether it may read columns without naming them and their source."""
    if isinstance(node, exp.Column) and not node.table:
        order = node.find_ancestor(exp.Order, exp.Select)
        is_own_name = isinstance(order, exp.Order) and isinstance(order.parent, exp.Select)
        return not is_own_name or node.name.lower() == "all"
    if isinstance(node, exp.Ordered):
        return str(node.this.name).lower() == "all"
    if isinstance(node, exp.Group):
        return bool(node.args.get("all"))
    return isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count)


def _goes_row_by_row(select: exp.Select) -> bool:
    """Whether what it makes of one row does not depend on the others."""
    distinct = select.args.get("distinct")
    picks = any(select.args.get(clause) for clause in ("limit", "offset", "sample"))
    compares = any(isinstance(node, exp.Window | exp.Anonymous) for node in own_nodes(select))
    return not (aggregates(select) or picks or compares or (distinct and distinct.args.get("on")))


def _has_every_row(source: exp.Expr) -> bool:
    seen = set()
    while (query := query_of(source)) and id(query) not in seen:
        seen.add(id(query))
        if reshaping(query) or source.args.get("sample") or len(sources_of(query)) != 1:
            return False
        [source] = sources_of(query)
    is_changed = source.args.get("sample") or source.args.get("pivots") or source.alias_column_names
    return isinstance(source, exp.Table) and not (query or is_changed)
