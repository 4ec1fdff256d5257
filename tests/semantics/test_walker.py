"""Origins, chains, readers and row flow, each asked directly of a small bound query."""

import pytest
from sqlglot import exp, parse_one

from dbt_dex.semantics.chain import follow
from dbt_dex.semantics.column_origins import ColumnOrigins, definition, outputs
from dbt_dex.semantics.column_sources import ColumnSources
from dbt_dex.semantics.join_intent import multiplies_by_design, plainly_meant
from dbt_dex.semantics.joins import join_sites
from dbt_dex.semantics.readers import Readers
from dbt_dex.sql.spelling import plain_joins

COLUMNS = {"main.orders": ["id", "day", "amount"], "main.items": ["id", "order_id", "price"]}
JOINED = "main.orders o left join main.items i on o.id = i.order_id"
REVERSED = "main.items i left join main.orders o on o.id = i.order_id"


def bound(sql):
    return plain_joins(sql, "duckdb", COLUMNS.get)


def text(node):
    return node.sql().replace('"', "")


@pytest.mark.parametrize(
    ("sql", "roots", "copies"),
    [
        ("with a as (select amount as x from main.orders) select x as v from a", "amount", None),
        ("select amount * id as v from main.orders", "amount id", ""),
        ("select case when id > 0 then amount end as v from main.orders", "amount id", "amount"),
        ("select day as v from main.orders union select price from main.items", "day price", None),
        ("select day as v from main.orders except select price from main.items", "day", None),
        (
            "select id as v, 0 as w from main.orders"
            " union all by name select price as w, order_id as v from main.items",
            "id order_id",
            None,
        ),
        ("select l.x as v from main.orders o, lateral (select o.day as x) l", "day", None),
        (
            "with a as (select day as x from main.orders) select x as v from"
            " (with a as (select price as x from main.items) select x from a) b",
            "price",
            None,
        ),
    ],
)
def test_the_tables_columns_behind_a_value(sql, roots, copies):
    values, origins = outputs(bound(sql), "v"), ColumnOrigins()
    for ask, wanted in ((origins.roots, roots), (origins.copies, copies)):
        found = sorted({name for value in values for _, name in ask(value)})
        assert found == (roots if wanted is None else wanted).split()


def test_a_definition_is_a_tables_column_or_an_expression():
    query = bound("with a as (select id as k, -amount as n from main.orders) select k, n from a")
    (table, column), (cte, value) = (definition(query, each.unalias()) for each in query.selects)
    assert (table.name, column.name) == ("orders", "id")
    assert (cte is query.ctes[0].this, text(value)) == (True, "-orders.amount")


def test_a_bare_name_in_unbound_sql_stands_for_each_table_that_may_hold_it():
    query = parse_one("with s as (select loaded as seen from scans) select s.seen, x from s, a, b")
    sources = ColumnSources({}, set())
    found = [sorted(each[:2] for each in sources.of(column)) for column in query.selects]
    assert found == [[("scans", "loaded")], [("a", "x"), ("b", "x")]]


@pytest.mark.parametrize(
    ("sql", "table", "reason"),
    [
        (f"with j as (select o.id from {JOINED}) select * from j", "orders", None),
        ("select * from (select * from main.items where price > 0) x", "items", "it has a filter"),
        ("select count(*) as n from main.orders", "orders", "it aggregates"),
        ("select * from (select 1 as n union all select 2) x", None, "it has a set operation"),
        ("select 1 as n", None, "it has no driving relation"),
        ("(select * from main.orders) limit 1", "orders", "it has no driving relation"),
    ],
)
def test_the_driving_chain(sql, table, reason):
    chain = follow(bound(sql))
    assert (chain.table and chain.table.name, chain.reason) == (table, reason)


def test_only_a_filter_of_all_readers_is_common():
    cte = "with a as (select id, amount + 1 as n from main.orders)"
    query = bound(f"{cte} from a where n > 0 and id = 1 union all from a where n > 0")
    found = Readers(query).common_filters[id(query.ctes[0].this)]
    assert list(map(text, found)) == ["(orders.amount + 1) > 0"]


@pytest.mark.parametrize(
    ("reader", "is_used"),
    [
        ("select day from g", False),
        ("select day from (select day, n + 1 as m from g) h", False),
        ("select day from (select * from g union all select * from g) h", False),
        ("select day from (select * from g union select * from g) h", True),
        ("select day from (select distinct * from g) h", True),
        ("select day from g where n > 0", True),
        ("select m from (select n, count(*) as m from g group by all) h", True),
        ("select day from (select day, unnest(range(n)) as i from g) h", True),
        ("select day from g order by n", True),
        ("select to_json(g) as whole from g", True),
        ("select (select max(g.n)) as m from g", True),
        ("select day from g union all select o.day from main.orders o semi join g on id = n", True),
    ],
)
def test_whether_a_column_is_used(reader, is_used):
    query = bound(f"with g as (select day, sum(amount) as n from main.orders group by 1) {reader}")
    assert Readers(query).is_used(query.find(exp.Sum)) == is_used


@pytest.mark.parametrize(
    ("sql", "totals", "reaches_result"),
    [
        (f"select o.id, i.price from {JOINED}", [], True),
        (f"select o.day, sum(o.amount) as n from {JOINED} group by 1", ["left amount day"], False),
        (f"select sum(o.amount * i.price) as n from {JOINED}", [], False),
        (
            f"select sum(o.amount) as n from {REVERSED} group by rollup (i.id)",
            ["right amount"],
            False,
        ),
        (
            f"select sum(n) as n from (select max(o.amount) as n from {REVERSED} group by i.id) g",
            ["right amount"],
            False,
        ),
    ],
)
def test_where_a_joins_rows_go(sql, totals, reaches_result):
    [site] = join_sites(bound(sql))[1]
    added = (each for each in site.flow.totals if each.side)
    assert [" ".join([t.side, t.name, *(key.name for key in t.groups)]) for t in added] == totals
    assert bool(site.flow.path) == reaches_result


@pytest.mark.parametrize(
    ("source", "intent"),
    [
        (JOINED, None),
        (f"{JOINED} where i.order_id is null", "anti join"),
        (f"{JOINED} where i.price is null", None),
        ("main.orders o, main.items i where o.id = i.order_id", None),
        ("main.orders o, main.items i", "cross join"),
        ("main.orders o join main.items i on i.price < o.amount", "range join"),
    ],
)
def test_what_a_join_is_for(source, intent):
    [site] = join_sites(bound(f"select o.id from {source}"))[1]
    assert (plainly_meant(site) or multiplies_by_design(site)) == intent
