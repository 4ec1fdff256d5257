"""SQL that counts what each join does, using the model's own CTEs and ON clauses."""

from typing import NamedTuple

from sqlglot import exp

from dbt_dex.sql.joins import JoinSite

MATCHED_KINDS = ("inner", "left", "right", "full", "semi", "anti")


class Counts(NamedTuple):
    """All but `rows_in` and `rows_out` are None for a join that does not match on a condition."""

    rows_in: int
    rows_out: int
    unmatched: int | None
    null_keys: int | None
    """Unmatched rows with a null in a key."""
    multiplied: int | None
    """Rows that leave the join more than once."""
    unmatched_dropped: int | None
    """Unmatched rows that a filter on the joined side then removes."""


def probe_sql(query: exp.Query, sites: list[JoinSite], dialect: str | None) -> str:
    """One statement with a row for each site: its position in `sites`, then its Counts."""
    probes = [
        f"select {number} as dex_site, dex_probe.* from ({_scoped(site, query, dialect)}) dex_probe"
        for number, site in enumerate(sites)
    ]
    ctes = query.args.get("with_")
    return f"{ctes.sql(dialect) if ctes else ''}\n" + "\nunion all\n".join(probes)


def _scoped(site: JoinSite, query: exp.Query, dialect: str | None) -> str:
    """The probe inside every nested WITH that its join can see."""
    sql, node = _probe(site, dialect), site.select
    while node is not query and node.parent:
        if ctes := node.args.get("with_"):
            sql = f"{ctes.sql(dialect)} select * from ({sql}) dex_nested"
        node = node.parent
    return sql


def _probe(site: JoinSite, dialect: str | None) -> str:
    def text(parts: list[exp.Expr]) -> str:
        return " and ".join(f"({part.sql(dialect)})" for part in parts) or "1 = 1"

    def rows(joins: int) -> str:
        items = [site.select.args["from_"], *site.select.args["joins"][:joins]]
        return f"{' '.join(i.sql(dialect) for i in items)} where {text(site.left_filters)}"

    left, both = rows(site.index), f"(select count(*) {rows(site.index + 1)})"
    if site.kind not in MATCHED_KINDS:
        unknown = ", ".join(f"cast(null as int) as u{n}" for n in range(4))
        return f"select (select count(*) {left}) as rows_in, {both} as rows_out, {unknown}"

    # The driving side may be several relations, so it becomes one, numbered and with plain names.
    carried: dict[str, str] = {}

    def carry(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Column) and node.table in site.left_aliases:
            name = carried.setdefault(node.sql(dialect), f"k{len(carried)}")
            return exp.column(name, "dex_left")
        return node

    on, passes = (
        text([each.transform(carry) for each in part])
        for part in (site.conditions, site.right_filters)
    )
    present = text([exp.paren(key.transform(carry)).is_(exp.null()).not_() for key, _ in site.keys])
    columns = "".join(f", {column} as {name}" for column, name in carried.items())
    alias = exp.to_identifier(site.alias, quoted=True).sql(dialect)
    hit = f"{alias}.dex_hit"
    rows_out = {
        "inner": "sum(case when hits > 0 then kept else 0 end)",
        "left": "sum(kept)",
        "semi": "count(case when hits > 0 then 1 end)",
        "anti": "count(case when hits = 0 then 1 end)",
    }.get(site.kind, both)
    return f"""select count(*) as rows_in, coalesce({rows_out}, 0) as rows_out,
  count(case when hits = 0 then 1 end) as unmatched,
  count(case when hits = 0 and keyed = 0 then 1 end) as null_keys,
  count(case when kept > 1 then 1 end) as multiplied,
  count(case when hits = 0 and kept = 0 then 1 end) as unmatched_dropped
from (
  select count({hit}) as hits, count(case when {passes} then 1 end) as kept,
    count(case when {present} then 1 end) as keyed
  from (select row_number() over (order by (select 1)) as dex_row{columns} {left}) dex_left
  left join (select *, 1 as dex_hit from {site.join.this.sql(dialect)}) {alias} on {on}
  group by dex_left.dex_row
) dex_rows"""
