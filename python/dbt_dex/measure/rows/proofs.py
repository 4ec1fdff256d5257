"""SQL that puts an excuse or a suspicion about one join to the data."""

from typing import NamedTuple

import sqlglot
from sqlglot import exp

from dbt_dex.measure.rows.probes import driving_rows, matches_sql, row_number, statement
from dbt_dex.semantics.chain import aggregates
from dbt_dex.semantics.joins import JoinSite
from dbt_dex.semantics.row_flow import Path, Total
from dbt_dex.sql.parse import conjuncts
from dbt_dex.sql.spelling import enclose_first, joins_of, named, sources_of


class Repeats(NamedTuple):
    """Of the rows of one side of a join, where they arrive."""

    repeated: int
    """How often a row is in one group with several of its matches."""
    rows: int
    groups: int
    placings: int
    """Pairs of a row and a group that it is in."""
    uneven: int
    """Of `repeated`, those in a group that holds other rows too, which alone skew an average."""

    def is_price_list(self, is_sum: bool = True) -> bool:
        """A few rows, each used in several of many groups, are meant to be repeated."""
        return self.placings > self.rows and (self.groups >= self.rows or not is_sum)


def loosened(value: exp.Expr) -> exp.Expr:
    """As text, in lower case and without spaces."""
    text = exp.Lower(this=exp.cast(value, "text"))
    return exp.func("replace", text, exp.Literal.string(" "), exp.Literal.string(""))


def unfiltered_loss_sql(site: JoinSite, conditions: list[exp.Expr], dialect: str | None) -> str:
    """Count the rows that match nothing on `conditions`, with the joined side's filters off."""
    inner: exp.Expr | None = None
    for query in reversed(site.right.queries):
        if not isinstance(query, exp.Select):
            continue
        select = query.copy()
        for clause in ("having", "qualify", "limit", "offset", "distinct", "order"):
            select.set(clause, None)
        select.set("joins", [j for j in joins_of(select) if not j.is_semi_or_anti_join])
        # A condition between two sources is a join or a correlation, and no filter.
        links = [each for each in conjuncts(select.args.get("where")) if _is_link(each)]
        select.set("where", exp.Where(this=exp.and_(*links)) if links else None)
        if inner:
            _replace(sources_of(select)[0], inner)
        inner = select
    source = _aliased(inner, site.join.this) if inner else site.join.this
    rows = matches_sql(site, source, conditions, dialect)
    sql = f"select count(case when hits = 0 then 1 end) as n from ({rows}) dex_rows"
    return statement(sql, site.select, dialect)


def values_sql(site: JoinSite, alias: str, measures: list[exp.Expr], dialect: str | None) -> str:
    """Aggregates over one of the sources of a join."""
    source = next(each for each in sources_of(site.select) if each.alias_or_name == alias)
    listed = ", ".join(f"{each.sql(dialect)} as n{n}" for n, each in enumerate(measures))
    return statement(f"select {listed} from {source.sql(dialect)}", site.select, dialect)


def overlaps_sql(
    site: JoinSite, pairs: list[tuple[exp.Expr, exp.Expr]], dialect: str | None
) -> str:
    """The rows of the joined side, then the values that each pair of expressions shares."""
    driving, source = driving_rows(site, dialect), site.join.this.sql(dialect)
    counts = [f"(select count(*) from {source}) as n"]
    for number, (left, right) in enumerate(pairs):
        ours = f"(select distinct {left.sql(dialect)} as v {driving}) dex_left"
        theirs = f"(select distinct {right.sql(dialect)} as v from {source}) dex_right"
        both = f"{ours} join {theirs} on dex_left.v = dex_right.v"
        counts.append(f"(select count(*) from {both}) as n{number}")
    return statement(f"select {', '.join(counts)}", site.select, dialect)


def variety_sql(site: JoinSite, names: set[str], dialect: str | None) -> str:
    """Count the keys of the joined side that come with several values of these columns."""
    keys = [key.as_(f"k{n}") for n, (_, key) in enumerate(site.keys)]
    columns = [exp.column(name, site.alias, quoted=True) for name in sorted(names)]
    values = [value.as_(f"v{n}") for n, value in enumerate(columns)]
    rows = exp.select(*keys, *values).distinct().from_(site.join.this.copy()).sql(dialect)
    groups = f"({rows}) dex_values group by {', '.join(key.alias for key in keys)}"
    sql = f"select count(*) as n from (select 1 as one from {groups} having count(*) > 1) dex_keys"
    return statement(sql, site.select, dialect)


def result_repeats_sql(site: JoinSite, path: Path, dialect: str | None) -> str:
    """The Repeats of the driving rows in the model's result."""
    select, ids = _arriving(site, path, dialect)
    select.set("with_", None)
    marked, (row, match) = _marked(select, ids, "dex_end")
    picks = [exp.column(row).as_("dex_row"), exp.column(match).as_("dex_match")]
    rows = exp.select(*picks).from_(named(marked, "dex_result"))
    return _repeats(site, rows, [], path, dialect)


def total_repeats_sql(
    site: JoinSite, total: Total, side: str, by_group: bool, dialect: str | None
) -> str:
    """The Repeats of one side's rows among those that add something to a total."""
    groups = [f"dex_group{n}" for n in range(len(total.groups))] if by_group else []
    picks = [key.as_(name) for key, name in zip(total.groups, groups, strict=False)]
    adds = []
    if total.value:
        value = exp.paren(total.value)
        zero_counts = not total.numeric or (total.is_average and side == "left")
        adds.append(value.is_(exp.null()).not_() if zero_counts else value.neq(0))
        if total.numeric and side == "right":
            # Adding up a flag of the joined row counts driving rows.
            adds.append(value.neq(1))
    if isinstance(total.function.parent, exp.Filter):
        adds.append(total.function.parent.expression.this)

    last = total.path.query.copy()
    for clause in ("with_", "group", "having", "qualify", "distinct", "order", "limit", "offset"):
        last.set(clause, None)
    assert isinstance(last, exp.Select)
    last.set("windows", None)
    last.set("expressions", picks)
    select, ids = _arriving(site, total.path, dialect, last.where(*adds), side)
    row, match = ids
    select.select(row.as_("dex_row"), match.as_("dex_match"), copy=False)
    return _repeats(site, select, groups, total.path, dialect)


def _repeats(
    site: JoinSite, rows: exp.Select, groups: list[str], path: Path, dialect: str | None
) -> str:
    matches = "count(*)" if site.kind == "lateral" else "count(distinct dex_match)"
    group = f"dense_rank() over (order by {', '.join(groups)})" if groups else "1"
    peers = f"partition by {', '.join(groups)}" if groups else ""
    sql = f"""select count(case when matches > 1 then 1 end) as n0, count(distinct dex_row) as n1,
  count(distinct dex_group) as n2, count(*) as n3,
  count(case when matches > 1 and peers > 1 then 1 end) as n4
from (
  select dex_row, {group} as dex_group, {matches} as matches, count(*) over ({peers}) as peers
  from ({rows.sql(dialect)}) dex_marked
  where dex_row is not null group by {", ".join(["dex_row", *groups])}
) dex_placings"""
    return statement(sql, path.query, dialect)


def _arriving(
    site: JoinSite,
    path: Path,
    dialect: str | None,
    last: exp.Select | None = None,
    side: str = "left",
) -> tuple[exp.Select, list[exp.Expr]]:
    """A copy of the path's last query, and in it the numbers of a row of `side` and its match."""
    steps = [path]
    while before := steps[0].before:
        steps.insert(0, before)
    select = last if last and len(steps) == 1 else site.select.copy()
    assert isinstance(select, exp.Select)
    if site.index:
        enclose_first(select, site.index)
    ids = [_number(select.args["from_"].this, "dex_left_id", dialect)]
    right = joins_of(select)[0].this
    ids.append(
        exp.Literal.number(1) if site.kind == "lateral" else _number(right, "dex_right_id", dialect)
    )
    if side == "right":
        ids.reverse()

    for depth, step in enumerate(steps[1:]):
        inner, names = _marked(select, ids, f"dex_{depth}")
        assert step.reading
        query, alias = step.query, step.reading.alias or "dex_branch"
        if isinstance(query, exp.SetOperation):
            renames = step.reading.names.items()
            picks = [exp.column(old, quoted=True).as_(new, quoted=True) for old, new in renames]
            select = exp.select(*picks).from_(named(inner, alias), copy=False)
            select.distinct(distinct=bool(query.args.get("distinct")), copy=False)
            select.set("with_", ctes.copy() if (ctes := query.args.get("with_")) else None)
        else:
            select = last if last and step is path else query.copy()
            assert isinstance(select, exp.Select)
            _replace(next(s for s in sources_of(select) if s.alias_or_name == alias), inner)
        ids = [exp.column(name, exp.to_identifier(alias, True)) for name in names]
    return select, ids


def _marked(select: exp.Select, ids: list[exp.Expr], prefix: str) -> tuple[exp.Select, list[str]]:
    """Add the numbers to a query's columns. Where rows merge, only the repeats of one row do."""
    row, match = names = [f"{prefix}_row", f"{prefix}_match"]
    columns = [exp.column(name, quoted=True) for name in select.named_selects if name != "*"]
    if aggregates(select):
        select.set("having", None)
        if not (group := select.args.get("group")) or not group.args.get("all"):
            select.group_by(ids[0].copy(), copy=False)
        ids = [ids[0], exp.Min(this=ids[1])]
    select.select(ids[0].as_(row), ids[1].as_(match), copy=False)
    if (distinct := select.args.get("distinct")) and not distinct.args.get("on"):
        keys = [*columns, exp.column(row)]
        merged = exp.select(*keys, exp.Min(this=exp.column(match)).as_(match))
        select = merged.group_by(*(key.copy() for key in keys)).from_(named(select, "dex_all"))
    return select, names


def _number(source: exp.Expr, name: str, dialect: str | None) -> exp.Expr:
    alias = source.alias_or_name
    numbered = exp.select("*", sqlglot.parse_one(row_number(dialect)).as_(name))
    source.replace(named(numbered, alias))
    numbered.set("from_", exp.From(this=source))
    return exp.column(name, exp.to_identifier(alias, True))


def _aliased(query: exp.Expr, source: exp.Expr) -> exp.Subquery:
    alias = source.args.get("alias")
    return exp.Subquery(this=query, alias=alias.copy()) if alias else named(query, source.name)


def _replace(source: exp.Expr, query: exp.Expr) -> None:
    if isinstance(source, exp.Lateral):
        source.set("this", exp.Subquery(this=query))
    else:
        source.replace(_aliased(query, source))


def _is_link(condition: exp.Expr) -> bool:
    tables = {column.table for column in condition.find_all(exp.Column)}
    return len(tables) > 1 and not condition.find(exp.Select)
