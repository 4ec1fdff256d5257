"""A left join finds no match at all though both sides have rows, so all that it adds is null. Info
where under 100 rows miss a numeric key and no other column would match, as that is likely a gap in
sample data.

Fix: Check the columns of its ON clause, their types and their letter case.

Bad:
    select o.order_id, c.region
    from {{ ref('orders') }} o
    left join {{ ref('customers') }} c on c.customer_id = o.order_id

Good:
    select o.order_id, c.region
    from {{ ref('orders') }} o
    left join {{ ref('customers') }} c on c.customer_id = o.customer_id
"""

from contextlib import suppress

from sqlglot import exp

from dbt_dex.core.rules import Rule
from dbt_dex.measure.rows.join import MeasuredJoin
from dbt_dex.measure.rows.model import Unproven
from dbt_dex.measure.rows.proofs import loosened, overlaps_sql
from dbt_dex.measure.rows.records import plain_sql
from dbt_dex.rules.rows._defect import RowDefect
from dbt_dex.semantics.column_origins import output_names, query_of, source_of

NEVER_MATCHES = Rule(__file__, "warn", skews=True)
FEW_ROWS, MOST_RIVALS = 100, 24


def of_join(join: MeasuredJoin) -> RowDefect | None:
    site, counts, rows = join.site, join.counts, join.counts.rows_in
    is_blank = site.kind == "left" and site.keys and rows and counts.unmatched == rows
    if not is_blank or counts.null_keys == rows:
        return None
    what = f"finds no match for any of {rows:,} rows"
    with suppress(Unproven):
        pairs = [*site.keys, *((loosened(left), loosened(right)) for left, right in site.keys)]
        others, *met = join.ask(overlaps_sql(site, pairs, join.dialect))
        failing = next((n for n in range(len(site.keys)) if not met[n]), None)
        linking = [each for each in site.conditions if site.links(each)]
        # Where each key has matches, or has them but for a filter, the join is merely selective.
        if not others or failing is None or join.unfiltered_loss(linking) < rows:
            return None
        if met[len(site.keys) + failing]:
            fix = "The keys do match as text, without regard to case and spaces. Make them alike."
            return RowDefect(NEVER_MATCHES, "warn", rows, what, fix)
        if rival := _rival(join, *site.keys[failing]):
            fix = f"Check its columns: {rival} would match."
            return RowDefect(NEVER_MATCHES, "warn", rows, what, fix)
        is_sample = rows < FEW_ROWS and join.is_numeric(site.keys[failing][1])
        return RowDefect(NEVER_MATCHES, "info" if is_sample else "warn", rows, what)
    return None


def _rival(join: MeasuredJoin, left: exp.Expr, right: exp.Expr) -> str | None:
    """The other pair of columns that shares the most values, if any shares one."""
    pairs = [(left, each) for each in _beside(join, right)]
    pairs += [(each, right) for each in _beside(join, left)]
    with suppress(Unproven):
        loose = [(loosened(one), loosened(other)) for one, other in pairs]
        _, *met = join.ask(overlaps_sql(join.site, loose, join.dialect))
        if any(met):
            return " = ".join(map(plain_sql, pairs[met.index(max(met))]))
    return None


def _beside(join: MeasuredJoin, key: exp.Expr) -> list[exp.Expr]:
    if not (column := key.find(exp.Column)):
        return []
    source = source_of(column)
    stored = [c["name"] for c in join.relations.columns(source) if c["family"] != "nested"]
    names = output_names(query) if (query := query_of(source)) else stored
    others = [name for name in names if name.lower() != column.name.lower()][:MOST_RIVALS]
    return [exp.column(name, column.args["table"].copy(), quoted=True) for name in others]
