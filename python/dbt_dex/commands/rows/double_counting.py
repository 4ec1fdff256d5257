"""Sums over a running total, or over a measure that a join in a model upstream has repeated."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from sqlglot import exp

from dbt_dex.commands.rows.catalog import Relations
from dbt_dex.commands.rows.evidence import Unproven
from dbt_dex.commands.rows.verdict import is_price_list, plainly_meant
from dbt_dex.core.errors import CompileError
from dbt_dex.core.phrases import short_name
from dbt_dex.measure.rows import proofs
from dbt_dex.measure.rows.probes import Counts, statement
from dbt_dex.semantics.chain import is_windowed
from dbt_dex.semantics.column_origins import ColumnOrigins, choices, outputs, source_of
from dbt_dex.semantics.facts import grouping
from dbt_dex.semantics.joins import join_sites
from dbt_dex.sql.parse import NotUnderstood, inlined_model
from dbt_dex.sql.spelling import joins_of, sources_of

DEEPEST = 6
"""How many models up a measure is followed."""
_UP = "dex_upstream_"


class Lead(NamedTuple):
    total: exp.Expr
    path: tuple[str, ...]
    """The models from a parent up to the one that holds `place`."""
    place: exp.Expr
    """A window, or a join."""


class Doubling(NamedTuple):
    total: exp.Expr
    message: str
    fix: str | None
    subject: str
    is_certain: bool = True


@dataclass
class Sums:
    relations: Relations
    join_counts: Callable[[str], dict[int, Counts]]
    """For a model, by the `id` of each join of its query that could be measured."""
    dialect: str | None

    def __post_init__(self) -> None:
        self._trail = ColumnOrigins()
        self._above = cache(self._leads_of_column)

    def doubled(self, node: str, ask: Callable[[str], Sequence[Any]]) -> Iterator[Doubling]:
        query, said = self.relations.query(node), set()
        for total in query.find_all(exp.Sum):
            if inlined_model(total) or is_windowed(total):
                continue
            for path, place in self._leads(node, total.this, own=True):
                if (path, id(place)) not in said:
                    with suppress(Unproven, NotUnderstood, CompileError):
                        if found := self._proven(node, Lead(total, path, place), ask):
                            said.add((path, id(place)))
                            yield found
                            break

    def _leads(
        self, node: str, value: exp.Expr, own: bool
    ) -> Iterator[tuple[tuple[str, ...], exp.Expr]]:
        for each in self._trail.walk(value, _amounts):
            if isinstance(each, exp.Window) and isinstance(each.this, exp.Sum):
                yield (), each
            elif isinstance(each, exp.Column) and (source := source_of(each)):
                yield from (((), join) for join in ([] if own else self._repeating(node, source)))
                obj = self.relations.find(source) if isinstance(source, exp.Table) else None
                if obj and (parent := obj["node"] or "").startswith("model.") and parent != node:
                    above = self._above(parent, each.name)
                    yield from (((parent, *path), at) for path, at in above if len(path) < DEEPEST)

    def _leads_of_column(self, node: str, name: str) -> list[tuple[tuple[str, ...], exp.Expr]]:
        with suppress(NotUnderstood, CompileError):
            values = outputs(self.relations.query(node), name)
            found = (lead for value in values for lead in self._leads(node, value, own=False))
            return list({id(place): (path, place) for path, place in found}.values())
        return []

    def _repeating(self, node: str, source: exp.Expr) -> Iterator[exp.Join]:
        """The joins that repeat rows of this source today."""
        select = source.parent_select
        if not select or not (joins := joins_of(select)):
            return
        place = next(n for n, each in enumerate(sources_of(select)) if each is source)
        for number, join in enumerate(joins, 1):
            counts = self.join_counts(node).get(id(join)) if number >= place else None
            grows = counts and (counts.multiplied or counts.rows_out > counts.rows_in)
            if counts and (counts.sharing if number == place else grows):
                yield join

    def _proven(
        self, node: str, lead: Lead, ask: Callable[[str], Sequence[Any]]
    ) -> Doubling | None:
        query, total, place = self._inlined(node, lead)
        name = next((column.name for column in total.find_all(exp.Column)), "it")
        holder = lead.path[-1] if lead.path else node
        start, where = f"It adds up {name}, which", f" in {short_name(holder)}"
        if isinstance(place, exp.Window):
            kind = "a running total" if place.args.get("order") else "the total of several rows"
            text = f"{start} is {kind}{where if lead.path else ''}."
            fix = "Add up the amounts themselves, or take one row of each total."
            return (
                Doubling(lead.total, text, fix, holder)
                if ask(self._totals_sql(total, place))[0]
                else None
            )
        for site in (s for s in join_sites(query)[1] if s.join is place and not plainly_meant(s)):
            for each in (t for t in site.flow.totals if t.function is total and t.side):
                sql = proofs.total_repeats_sql(site, each, str(each.side), True, self.dialect)
                found = proofs.Repeats._make(map(int, ask(sql)))
                repeated = found.uneven if each.is_average else found.repeated
                if repeated and not (each.side == "right" and is_price_list(found, True)):
                    text = f"{start} the join to {site.alias}{where} repeats."
                    return Doubling(lead.total, text, None, holder, each.side == "left")
        return None

    def _inlined(self, node: str, lead: Lead) -> tuple[exp.Query, exp.Expr, exp.Expr]:
        """One query of the model and those on the path, with the lead's two ends in it."""
        keys = [node, *lead.path]
        copies, ends = [self.relations.query(key).copy() for key in keys], []
        for copy, end in ((copies[0], lead.total), (copies[-1], lead.place)):
            ends.append(
                next(
                    new
                    for old, new in zip(end.root().walk(), copy.walk(), strict=True)
                    if old is end
                )
            )
        for depth, parent in enumerate(lead.path):
            for table in copies[depth].find_all(exp.Table):
                if self.relations.node_of(table) == parent:
                    table.args.update(
                        db=None, catalog=None, this=exp.to_identifier(f"{_UP}{depth}")
                    )
        named = (exp.TableAlias(this=exp.to_identifier(f"{_UP}{n}")) for n in range(len(lead.path)))
        ctes = [exp.CTE(this=q, alias=alias) for q, alias in zip(copies[1:], named, strict=True)][
            ::-1
        ]
        if ctes:
            own = copies[0].args.get("with_")
            copies[0].set(
                "with_",
                exp.With(expressions=[*ctes, *copies[0].ctes], recursive=own and own.recursive),
            )
        return copies[0], *ends  # type: ignore[return-value]

    def _totals_sql(self, total: exp.Expr, window: exp.Window) -> str:
        """Count the groups with two rows of one partition, which stands in for its total."""
        keys = [exp.Ordered(this=each.copy()) for each in window.args.get("partition_by") or []]
        numbered = exp.Window(this=exp.DenseRank(), order=exp.Order(expressions=keys))
        window.replace(numbered if keys else exp.Literal.number(1))
        select = total.parent_select
        assert select
        value: exp.Expr = exp.Nullif(this=total.this.copy(), expression=exp.Literal.number(0))
        if isinstance(total.parent, exp.Filter):
            value = exp.case().when(total.parent.expression.this, value)
        rows = exp.Select(expressions=[exp.Literal.number(1).as_("one")])
        for part in ("from_", "joins", "laterals", "where"):
            rows.set(part, select.copy().args.get(part))
        rows.group_by(*(key.copy() for key in grouping(select) if key.find(exp.Column)), copy=False)
        several = exp.Count(this=value.copy()) > exp.Count(this=exp.Distinct(expressions=[value]))
        groups = rows.having(several, copy=False).sql(self.dialect)
        return statement(f"select count(*) as n from ({groups}) dex_groups", select, self.dialect)


def _amounts(node: exp.Expr) -> list[exp.Expr]:
    """The parts of a value that grow it. A difference or a ratio of totals may be a true amount."""
    if isinstance(node, exp.Add | exp.Sub | exp.Mul):
        is_step = isinstance(node, exp.Sub) and (
            node.find(exp.Lag, exp.Lead) or node.right.find(exp.Window)
        )
        return [] if is_step else [node.left, node.right][: 1 + (not isinstance(node, exp.Sub))]
    if isinstance(node, exp.Div):
        return [] if node.right.find(exp.Column) else [node.left]
    if isinstance(node, exp.Neg | exp.Round | exp.Abs):
        return [node.this]
    return (
        [] if isinstance(node, exp.AggFunc | exp.Window | exp.Filter | exp.Query) else choices(node)
    )
