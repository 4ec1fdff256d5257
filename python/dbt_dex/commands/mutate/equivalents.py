"""Prove that a mutant gives the model's rows on every input that the tests upstream allow."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.pushdown_projections import pushdown_projections

from dbt_dex.mutation.variant import Defect
from dbt_dex.project.declared import tested_grains
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.chain import is_not_null, is_windowed, reshaping
from dbt_dex.semantics.column_origins import outer_joins, query_of, source_of
from dbt_dex.semantics.facts import ROW, Facts, Joined, Reader, closure, grouping, term, unaliased
from dbt_dex.sql.parse import conjuncts
from dbt_dex.sql.spelling import sources_of
from dbt_dex.witness.inputs import InputReader

_UNREAD = "nothing reads the value"


class Equivalence:
    """Each method named after an operator gives the reason why its defect changes nothing."""

    def __init__(self, bound: BoundModel, inputs: InputReader) -> None:
        self._bound, self._inputs, self._knowledge = bound, inputs, inputs.knowledge
        self._reader = Reader(self._facts)
        self._nodes: dict[object, list[exp.Expr]] = {}
        for node in bound.query.walk():
            if place := _place(node):
                self._nodes.setdefault(place, []).append(node)

    def _facts(self, table: exp.Table) -> Facts:
        """A `unique` test lets nulls repeat, so it makes a key only beside a `not_null`."""
        if table.name not in self._bound.parents:
            return Facts()
        parent = self._bound.parents[table.name][0]
        facts, declared = self._knowledge.of(parent).proven, self._knowledge.declared(parent).proven
        above = [parent, *self._knowledge.project.ancestors(parent)]
        if any(each.materialized == "incremental" for each in above):
            # What holds of one run's rows need not hold of all, and a `unique_key` is no test.
            tested = tested_grains(self._knowledge.project, parent).get(parent.id, [])
            keys = (self._knowledge.spelled(parent, key) for key in tested)
            facts = declared = Facts.declared(filter(None, keys), declared.not_null)
        weak = {rule for rule in declared.rules if not rule[0] <= facts.not_null}
        return Facts(facts.rules - weak, facts.not_null)

    def reason(self, defect: Defect) -> str | None:
        """`defect` is planted in the text that the qualified query was parsed from."""
        if self._bound.query.find(exp.Rollup, exp.Cube, exp.GroupingSets) or any(
            join.method == "POSITIONAL" for join in self._bound.query.find_all(exp.Join)
        ):
            return None  # each makes nulls that the facts do not know of
        reasons = [self._reason(each) for each in (defect, *defect.copies)]
        # Two conditions may each follow from the other, so no two proofs that use facts add up.
        independent = len(reasons) == 1 or defect.operator.name == "coalesce_dropped"
        return reasons[0] if all(reasons) and (independent or set(reasons) == {_UNREAD}) else None

    def _reason(self, defect: Defect) -> str | None:
        place = _place(defect.node)
        found = self._nodes.get(place, [])
        if found and self._read is not None and place not in self._read:
            return _UNREAD
        prove: Callable[[Any], str | None] | None = getattr(self, defect.operator.name, None)
        return prove(found[0]) if prove and len(found) == 1 and found[0].parent_select else None

    @cached_property
    def _read(self) -> set[object] | None:
        query = self._bound.query
        if query.find(exp.Columns, exp.Pivot, exp.TableColumn) or any(
            not isinstance(star.parent, exp.Count) for star in query.find_all(exp.Star)
        ):
            return None
        if any(key.this.name.lower() == "all" for key in query.find_all(exp.Ordered)):
            return None
        if any(not column.table and not _is_own(column) for column in query.find_all(exp.Column)):
            return None
        try:
            return {_place(node) for node in pushdown_projections(query.copy()).walk()}
        except (SqlglotError, RecursionError):
            return None

    def _joined(self, node: exp.Expr) -> Joined:
        assert node.parent_select
        return Joined(self._reader, node.parent_select)

    def _fixes(self, node: exp.Expr, given: list[exp.Expr]) -> set[Hashable]:
        select = node.parent_select
        assert select
        is_window = node.find_ancestor(exp.Window, exp.Select) is not select
        given = [each for each in given if not (is_window and each.is_int)]  # which is no position
        # An outer join's row of nulls obeys no rule but those of keys.
        is_outer = any(join.side for join in select.args.get("joins") or [])
        rows = {(source.alias_or_name, ROW) for source in sources_of(select)}
        rules = [
            (start, fixed)
            for start, fixed in self._joined(node).rules
            if not (is_outer and start) or rows & (start | fixed)
        ]
        return closure((term(unaliased(select, e)) for e in given), rules)

    def _is_filled_at_source(self, column: exp.Expr, but: exp.Expr | None = None) -> bool:
        """Whether it holds no null before the filters of its SELECT."""
        if not isinstance(column, exp.Column) or not (source := source_of(column)):
            return False
        joins = [join for join in outer_joins(column) if join is not but]
        return column.name in self._reader.facts(source).not_null and not joins

    def coalesce_dropped(self, node: exp.Coalesce) -> str | None:
        clause = node.find_ancestor(exp.Where, exp.Join, exp.Select)
        is_filled = self._joined(node).is_filled if isinstance(clause, exp.Select) else None
        return (
            "its first value is never null"
            if (is_filled or self._is_filled_at_source)(node.this)
            else None
        )

    def predicate_removed(self, node: exp.Expr) -> str | None:
        tested = (node.find(exp.Is) or node).this
        in_where = isinstance(node.find_ancestor(exp.Where, exp.Select), exp.Where)
        if in_where and is_not_null(node) and self._is_filled_at_source(tested):
            return "the column is never null"
        return None

    def distinct_dropped(self, node: exp.Distinct) -> str | None:
        select = node.parent
        assert isinstance(select, exp.Select)
        values = node.args["on"].expressions if node.args.get("on") else select.selects
        if not select.find(exp.Explode, exp.Unnest) and self._joined(node).tells_apart(values):
            return "its rows are distinct already"
        return None

    def count_distinct_dropped(self, node: exp.Distinct) -> str | None:
        assert node.parent_select and node.parent
        keys = [*grouping(node.parent_select), *node.expressions]
        if _is_plain(node.parent) and self._joined(node).tells_apart(keys, grouped=False):
            return "no value repeats within a group"
        return None

    def aggregate_swapped(self, node: exp.Expr) -> str | None:
        assert node.parent_select
        keys = grouping(node.parent_select)
        if not _is_plain(node):
            return None
        if self._joined(node).tells_apart(keys, grouped=False):
            return "each group has one row"
        if isinstance(node, exp.Min | exp.Max) and term(node.this) in self._fixes(node, keys):
            return "each group has one value"
        return None

    def window_partition(self, node: exp.Expr) -> str | None:
        others = [
            each
            for each in (node.parent or node).args.get("partition_by") or []
            if each is not node
        ]
        return (
            "the rest of the partition fixes it"
            if term(node) in self._fixes(node, others)
            else None
        )

    def window_order(self, node: exp.Ordered) -> str | None:
        window = node.find_ancestor(exp.Window)
        fixed = self._fixes(node, (window or node).args.get("partition_by") or [])
        return "it has one value in each partition" if term(node.this) in fixed else None

    def join_condition_dropped(self, node: exp.Expr) -> str | None:
        join, sides = node.find_ancestor(exp.Join), [node.this, node.args.get("expression")]
        if isinstance(node, exp.EQ) and all(self._is_filled_at_source(s, join) for s in sides):
            values, is_all = self._knowledge.possible(self._bound, sides)
            return "both sides are one constant" if is_all and len(values) == 1 else None
        return None

    def join_type(self, node: exp.Join) -> str | None:
        on, origins = conjuncts(node.args.get("on")), self._bound.origins
        if node.side not in ("", "LEFT") or len(on) != 1 or not isinstance(on[0], exp.EQ):
            return None
        own, other = sorted(
            (on[0].left, on[0].right), key=lambda side: side.text("table") == node.alias_or_name
        )
        if other.text("table") != node.alias_or_name or not self._is_filled_at_source(own):
            return None
        roots = [[origins.root(each) for each in origins.renamed(side)] for side in (own, other)]
        if [len(each) for each in roots] != [1, 1] or not _has_every_row(node.this):
            return None
        [child], [parent] = roots
        if not (child and parent and child[0] in self._bound.parents):
            return None
        slots = {each.id: name for name, nodes in self._bound.parents.items() for each in nodes}
        for link in self._inputs.one(self._bound.parents[child[0]], slots).links:
            if link.is_total and (link.columns, link.slot, link.parent_columns) == (
                [child[1]],
                parent[0],
                [parent[1]],
            ):
                return "the tests upstream give every row a match"
        return None

    def boundary(self, node: exp.Expr) -> str | None:
        branch, sides = node.parent, {node.this, node.args.get("expression")}
        if not (isinstance(branch, exp.If) and isinstance(case := branch.parent, exp.Case)):
            return None
        results = {branch.args["true"], case.args.get("default")}
        if case.args["ifs"][-1] is branch and node.arg_key == "this" and results == sides:
            return "both branches give the same value on the boundary"
        return None


def _place(node: exp.Expr) -> tuple[object, ...] | None:
    """What a node is known by before and after it is qualified: where its names stand."""
    if isinstance(node, exp.Query | exp.With | exp.CTE):
        return None
    whole = (
        node.parent.selects[0]
        if isinstance(node.parent, exp.Select) and isinstance(node, exp.Distinct)
        else node
    )
    whole = whole.this if isinstance(whole, exp.Join) else whole
    names = (each for each in whole.walk() if "start" in each.meta and each.arg_key != "db")
    starts = [each.meta["start"] for each in names]
    ends = [max(starts, default=0)] * (not isinstance(node, exp.Join | exp.Distinct))
    return (node.key, min(starts), *ends) if starts else None


def _is_own(column: exp.Column) -> bool:
    """Whether it is the ORDER BY's name for a column of its own SELECT."""
    order = column.find_ancestor(exp.Order, exp.Select)
    return isinstance(order, exp.Order) and isinstance(order.parent, exp.Select)


def _is_plain(aggregate: exp.Expr) -> bool:
    group = aggregate.parent_select and aggregate.parent_select.args.get("group")
    rolled_up = group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets)
    return not (is_windowed(aggregate) or rolled_up)


def _has_every_row(source: exp.Expr) -> bool:
    for _ in range(100):  # a recursive CTE has no end
        if not (query := query_of(source)):
            return isinstance(source, exp.Table) and not source.args.get("sample")
        if reshaping(query) or len(sources := sources_of(query)) != 1:
            return False
        source = sources[0]
    return False
