"""A model's SQL gives the same rows over other tables as over its parents."""

from datetime import datetime

import duckdb
import pytest

from dbt_dex.project.manifest import Node
from dbt_dex.project.slots import Slots
from dbt_dex.sql.clock import FixedClock

ORDERS = '"shop"."main"."orders"'


def model(name: str, materialized: str = "table") -> Node:
    raw = {"relation_name": f'"shop"."main"."{name}"', "alias": name}
    return Node(
        f"model.shop.{name}", "model", name, "shop", "", {"materialized": materialized}, [], raw
    )


def slots() -> Slots:
    return Slots.of([model("orders"), model("recent", "ephemeral")], "duckdb")


@pytest.mark.parametrize(
    "sql",
    [
        f"select id from {ORDERS}",
        f"select orders.id from {ORDERS}",
        f"select main.orders.id from {ORDERS}",
        f"select {ORDERS}.id from {ORDERS};",
        f"select o.id from {ORDERS} o where length('{ORDERS}') = {len(ORDERS)}",
        f"with __dbt__cte__recent as (select 0 as id from {ORDERS}) select id from __dbt__cte__recent",
    ],
)
def test_filled_sql_reads_the_given_tables(sql):
    both = slots()
    filled = both.fill(both.put(sql), {"model.shop.orders": "other", "model.shop.recent": "other"})
    assert duckdb.sql(f"with other as (select 7 as id) from ({filled})").fetchall() == [(7,)]


def test_two_versions_share_their_slots_and_their_time():
    both = slots()
    before = both.put("select now() from old.orders", {"old.orders": "model.shop.orders"})
    after = both.put(f"select now() from {ORDERS}")
    assert both.read_by(before) == ["model.shop.orders"]
    assert both.fill(before) == both.fill(after)
    assert "now()" not in both.fill(after)


def test_a_given_clock_sets_the_day_too_and_leaves_text_alone():
    clock = FixedClock.at(datetime(2020, 1, 2, 3), "duckdb")
    sql = slots().fill("select year(now()), day(current_date), 'now()'", clock=clock)
    assert duckdb.sql(sql).fetchall() == [(2020, 2, "now()")]


@pytest.mark.parametrize(
    ("text", "dialect"),
    [
        ("'it''s now()' as \"now()\" /* now() */ -- now()\n", "duckdb"),
        ("$$ now() $$", "postgres"),
        ("1 // now()\n", "snowflake"),
        ("[now()]", "tsql"),
    ],
)
def test_no_quote_or_comment_is_taken_for_the_clock(text, dialect):
    stopped = FixedClock("t", "t", "d").put_in(f"select {text}, now()", dialect)
    assert stopped == f"select {text}, t"
