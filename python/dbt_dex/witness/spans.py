"""Parents whose rows end where the next begin, so that no witness may let two overlap."""

from collections.abc import Container, Iterator
from contextlib import suppress

from sqlglot import exp

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.core.errors import CompileError
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import Root, query_of
from dbt_dex.sql.parse import NotUnderstood
from dbt_dex.sql.spelling import sources_of


def overlap_queries(
    knowledge: Knowledge, bound: BoundModel, used: Container[Root]
) -> Iterator[str]:
    """Each gives a row where invented spans overlap, which the parent's own `lead` rules out.

    An end that is not among the `used` columns decides nothing, and may be left null.
    """
    for slot, (node, *_) in bound.parents.items():
        # An incremental model's `lead` sees one batch.
        if node.kind != "model" or node.config.get("materialized") == "incremental":
            continue
        with suppress(NotUnderstood, CompileError):
            for names in _spans(knowledge.bound(node)):
                if (slot, names[-1]) not in used:
                    continue
                *group, start, end = (exp.column(n, quoted=True).sql(bound.dialect) for n in names)
                within = f"partition by {', '.join(group)} " if group else ""
                order = f"{start}, case when {end} is null then 1 else 0 end, {end}"
                after = f"lead({start}) over ({within}order by {order}) as dex_next"
                rows = f"select {end}, {after} from {slot} where {start} is not null"
                overlaps = f"dex_next < {end} or (dex_next is not null and {end} is null)"
                yield f"select 1 as n from ({rows}) dex_spans where {overlaps}"


def _spans(bound: BoundModel) -> Iterator[list[str]]:
    """The result's names for the partition, the start and the end of each `lead(x)` by x."""
    select: exp.Expr | None = bound.query
    names = {name: name for name in bound.query.named_selects}
    while isinstance(select, exp.Select):
        shown = {e.unalias(): names[e.alias_or_name] for e in select.selects if e.alias in names}
        for value, end in shown.items():
            window = value.this if isinstance(value, exp.Coalesce) else value
            if isinstance(window, exp.Window) and not window.alias and _is_next_start(window):
                parts = [*(window.args.get("partition_by") or []), window.this.this]
                if all(part in shown for part in parts):
                    yield [*(shown[part] for part in parts), end]
        sources = sources_of(select)  # a join after the `lead` may repeat a span
        select = query_of(sources[0]) if len(sources) == 1 else None
        names = {value.name: name for value, name in shown.items() if isinstance(value, exp.Column)}


def _is_next_start(window: exp.Window) -> bool:
    lead, first = window.this, window.find(exp.Ordered)
    if not isinstance(lead, exp.Lead) or lead.args.get("offset") or not first:
        return False
    return first.this == lead.this and not first.args.get("desc")
