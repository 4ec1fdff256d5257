"""Follow what a model adds up to the places, in it or upstream, that may have repeated it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.core.errors import CompileError
from dbt_dex.measure.rows.model import MeasuredModel
from dbt_dex.measure.rows.probes import statement
from dbt_dex.semantics.column_origins import ColumnOrigins, outputs, source_of
from dbt_dex.semantics.row_flow import amount_parts, group_keys, subtotal_keys
from dbt_dex.sql.parse import NotUnderstood
from dbt_dex.sql.spelling import sources_of

DEEPEST = 6
"""How many models up a measure is followed."""
MOST_SUBTOTAL_KEYS = 5
"""The keys of a ROLLUP whose levels are told apart. Each doubles the number of levels."""


class Lead(NamedTuple):
    """A place where an amount may be taken in several times."""

    path: tuple[str, ...]
    """The models from a parent up to the one that holds `place`."""
    place: exp.Expr
    """A window, a join, or an aggregate that has subtotals."""


class Sums:
    """Finds the leads of one model's sums. Its own joins are none: `row_fanout` judges those."""

    def __init__(self, model: MeasuredModel) -> None:
        self._model, self._relations = model, model.relations
        self._origins, self._above = ColumnOrigins(), cache(self._leads_of_column)

    def leads(self, node: str, value: exp.Expr) -> Iterator[Lead]:
        for each in self._origins.walk(value, amount_parts):
            is_window = isinstance(each, exp.Window) and isinstance(each.this, exp.Sum)
            if is_window or subtotal_keys(each):
                yield Lead((), each)
            elif isinstance(each, exp.Column) and (source := source_of(each)):
                if node != self._model.node.id:
                    yield from (Lead((), join) for join in self._repeating(node, source))
                parent = self._relations.node_of(source)
                if parent.startswith("model.") and parent != node:
                    for path, place in self._above(parent, each.name):
                        if len(path) < DEEPEST:
                            yield Lead((parent, *path), place)

    def _leads_of_column(self, node: str, name: str) -> list[Lead]:
        with suppress(NotUnderstood, CompileError):
            values = outputs(self._relations.query(node), name)
            found = (lead for value in values for lead in self.leads(node, value))
            return list({id(lead.place): lead for lead in found}.values())
        return []

    def _repeating(self, node: str, source: exp.Expr) -> Iterator[exp.Join]:
        """The joins that repeat rows of this source today."""
        select = source.parent_select
        if not select or len(sources := sources_of(select)) < 2:
            return
        place = next(n for n, each in enumerate(sources) if each is source)
        upstream = self._model.counter.model(self._relations.project.nodes[node])
        for site, counts in upstream.counts.items():
            if site.select is select and site.index + 1 >= place and not isinstance(counts, str):
                grows = counts.multiplied or counts.rows_out > counts.rows_in
                if counts.sharing if site.index + 1 == place else grows:
                    yield site.join

    def inlined(self, total: exp.Expr, lead: Lead) -> tuple[exp.Query, exp.Expr, exp.Expr]:
        """One query of the model and those on the lead's path, with `total` and the lead in it."""
        copies = [self._relations.query(key).copy() for key in (self._model.node.id, *lead.path)]
        total, place = _counterpart(total, copies[0]), _counterpart(lead.place, copies[-1])
        query, ctes = copies[0], copies[0].ctes
        for depth, parent in enumerate(lead.path):
            name = exp.to_identifier(f"dex_upstream_{depth}")
            for table in copies[depth].find_all(exp.Table):
                if self._relations.node_of(table) == parent:
                    table.args.update(db=None, catalog=None, this=name.copy())
            ctes = [exp.CTE(this=copies[depth + 1], alias=exp.TableAlias(this=name)), *ctes]
        if lead.path:
            own = query.args.get("with_")
            query.set("with_", exp.With(expressions=ctes, recursive=own and own.recursive))
        return query, total, place


def _counterpart(node: exp.Expr, copy: exp.Expr) -> exp.Expr:
    pairs = zip(node.root().walk(), copy.walk(), strict=True)
    return next(new for old, new in pairs if old is node)


def window_repeats_sql(total: exp.Expr, window: exp.Window, dialect: str | None) -> str:
    """Count the groups with two rows of one partition, whose number stands in for its total."""
    keys = [exp.Ordered(this=each.copy()) for each in window.args.get("partition_by") or []]
    numbered = exp.Window(this=exp.DenseRank(), order=exp.Order(expressions=keys))
    window.replace(numbered if keys else exp.Literal.number(1))
    value = _added(total)
    return _groups_sql(total, exp.Count(this=value.copy()) > _distinct(value), dialect)


def subtotal_repeats_sql(total: exp.Expr, aggregate: exp.Expr, dialect: str | None) -> str:
    """Count the groups with rows of two levels of a ROLLUP, whose marks stand in for its sums."""
    keys = subtotal_keys(aggregate)[:MOST_SUBTOTAL_KEYS]
    # Arithmetic on the way turns a mark into no other, so it can hide a repeat but not invent one.
    first, step = 1_000_003, 7919
    mark: exp.Expr = exp.Literal.number(first)
    for place, key in enumerate(keys):
        mark += exp.Grouping(expressions=[key.copy()]) * (step << place)
    aggregate.replace(exp.paren(mark))
    marks = (first + step * level for level in range(1 << len(keys)))
    value = exp.case().when(_added(total).isin(*marks), _added(total))
    return _groups_sql(total, _distinct(value) > 1, dialect)


def _added(total: exp.Expr) -> exp.Expr:
    """What a row adds to a sum, or null if it adds nothing."""
    value = exp.Nullif(this=total.this.copy(), expression=exp.Literal.number(0))
    if isinstance(total.parent, exp.Filter):
        return exp.case().when(total.parent.expression.this, value)
    return value


def _distinct(value: exp.Expr) -> exp.Expr:
    return exp.Count(this=exp.Distinct(expressions=[value]))


def _groups_sql(total: exp.Expr, having: exp.Expr, dialect: str | None) -> str:
    select = total.parent_select
    assert select
    rows, parts = exp.select(exp.Literal.number(1).as_("one")), select.copy().args
    for part in ("from_", "joins", "laterals", "where"):
        rows.set(part, parts.get(part))
    groups = rows.group_by(*(key.copy() for key in group_keys(select))).having(having).sql(dialect)
    return statement(f"select count(*) as n from ({groups}) dex_groups", select, dialect)
