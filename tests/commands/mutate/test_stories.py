"""Suggested tests hold what the parents really give, and are few, small and well named."""

import pytest
import yaml

from harness import Project


def source(name):
    return f"{{{{ source('main', '{name}') }}}}"


FILES = {
    "models/s.yml": "sources: [{name: main, tables: [{name: customers}, {name: users}, {name: orders}, {name: items}]}]",
    "models/stg_items.sql": "select id as item_id, order_id, cents * quantity as item_cents, quantity,"
    f" cents from {source('items')} where quantity > 0",
    "models/stg_orders.sql": "select id as order_id, customer_id, created_at, shipped_at, upper(status) as status"
    f" from {source('orders')} where status in ('paid', 'refunded')",
    "models/order_totals.sql": "select o.order_id, o.customer_id, o.status, o.created_at, o.shipped_at,"
    " sum(i.item_cents) as total_cents, min(i.item_cents) as least_cents, max(i.item_cents) as most_cents"
    " from {{ ref('stg_orders') }} o join {{ ref('stg_items') }} i on i.order_id = o.order_id group by all",
    "models/revenue.sql": "select order_id,\n"
    "  case when status = 'REFUNDED' then 0 else total_cents end as revenue_cents,\n"
    "  most_cents - least_cents as spread_cents,\n"
    "  date_diff('hour', created_at, shipped_at) as hours_to_ship\n"
    "from {{ ref('order_totals') }}",
    "models/shares.sql": "select i.item_id,\n  i.item_cents / t.total_cents as share\n"
    "from {{ ref('stg_items') }} i\njoin {{ ref('order_totals') }} t on t.order_id = i.order_id\n"
    "where i.item_cents < t.total_cents",
    "models/spent.sql": "select c.id as customer_id,\n"
    + ",\n".join(f"  coalesce(t.{n}_cents, 0) as {n}_cents" for n in ("total", "least", "most"))
    + f"\nfrom {source('customers')} c\nleft join {{{{ ref('order_totals') }}}} t on t.customer_id = c.id",
    "models/many.sql": "select order_id,\n"
    + ", ".join(f"{'-' * (n % 2)}{'(' * n}total_cents{' + 1)' * n} as c{n}" for n in range(1, 7))
    + "\nfrom {{ ref('order_totals') }}",
    "models/first_orders.sql": "select customer_id, order_id from {{ ref('stg_orders') }}\n"
    "qualify row_number() over (partition by customer_id order by created_at) = 1",
    "models/with_orders.sql": f"select c.id, o.status from {source('users')} c\n"
    f"left join {source('orders')} o on o.customer_id = c.id",
    "models/undone.sql": f"select c.id, o.status, c.id + 1 as next_id from {source('customers')} c\n"
    f"left join {source('orders')} o on o.customer_id = c.id\nwhere o.status <> 'refunded'",
}
DATA = """
create table customers as select 7712300 as id;
create table users as select 7712300 + i as id from range(2) t(i);
create table orders as select 7712301 as id, 7712300 as customer_id, 'paid' as status,
    timestamp '2019-05-05' as created_at, timestamp '2019-05-05' as shipped_at;
create table items as select 7712302 as id, 7712301 as order_id, 77123 as cents, 1 as quantity;
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("stories"), files=FILES, package=False)
    project.load(DATA).build()
    project.outcome = project.cli("mutate", "--suggest-tests", "models/new")
    return project


def written(project, model, folder="models/new"):
    return yaml.safe_load((project.root / folder / f"dex_{model}.yml").read_text())["unit_tests"]


def given(test, parent):
    return next(each["rows"] for each in test["given"] if f"'{parent}'" in each["input"])


def test_rows_are_what_the_parents_sql_gives(project):
    rows = [row for test in written(project, "revenue") for row in given(test, "order_totals")]
    assert {row["status"] for row in rows if "status" in row} == {"PAID", "REFUNDED"}
    spreads = [row for row in rows if "least_cents" in row]
    assert spreads and all(0 < row["least_cents"] <= row["most_cents"] for row in spreads)
    shipped = [row for row in rows if row.get("shipped_at")]
    assert shipped and all(row["created_at"] <= row["shipped_at"] for row in shipped)
    assert "77123" not in str(rows)


def test_a_total_is_the_sum_of_the_rows_beside_it(project):
    checked = 0
    for test in written(project, "shares"):
        for order in given(test, "order_totals"):
            own = [r for r in given(test, "stg_items") if r["order_id"] == order["order_id"]]
            assert sum(row["item_cents"] for row in own) == order["total_cents"]
            checked += 1
    assert checked


def test_like_columns_share_a_test_that_is_named_for_them(project):
    names = {test["name"]: test for test in written(project, "spent")}
    test = names["spent_total_cents_least_cents_and_most_cents_default_to_0"]
    [row] = test["expect"]["rows"]
    assert [row[f"{name}_cents"] for name in ("total", "least", "most")] == [0, 0, 0]
    assert len(names) == 1 and given(test, "order_totals") == []


def test_a_branch_is_shown_from_both_sides_in_the_authors_words(project):
    [test] = [each for each in written(project, "revenue") if "refunded" in each["name"]]
    assert test["name"] == "revenue_revenue_cents_is_0_when_status_is_refunded"
    assert "`case when status = 'REFUNDED' then 0 else total_cents end`" in test["description"]
    rows = given(test, "order_totals")
    assert sorted(row["status"] for row in rows) == ["PAID", "REFUNDED"]
    assert {name for row in rows for name in row} == {"order_id", "status", "total_cents"}


def test_no_test_has_a_tie_or_the_rows_of_a_reported_bug(project):
    for test in written(project, "first_orders"):
        places = [(row["customer_id"], row["created_at"]) for row in given(test, "stg_orders")]
        assert len(set(places)) == len(places) <= 3
    for test in written(project, "undone"):
        buyers = {row["customer_id"] for row in given(test, "orders")}
        assert {row["id"] for row in given(test, "customers")} <= buyers


def test_the_best_few_are_written_and_a_flag_writes_the_rest(project):
    assert len(written(project, "many")) == 3
    assert project.outcome.data["suggested"]["held_back"] >= 3
    everything = project.cli("mutate", "--select", "many", "--suggest-tests", "all", "--all-tests")
    assert everything.data["suggested"]["held_back"] == 0
    tests = written(project, "many") + written(project, "many", "all")
    assert sorted(test["name"][5:7] for test in tests) == [f"c{n}" for n in range(1, 7)]
    assert project.dbt("test", "--select", "test_type:unit").code == 0


def test_no_data_test_counts_on_a_join_that_only_today_multiplies_nothing(project):
    [model] = [m for m in project.outcome.data["models"] if m["node"].endswith("with_orders")]
    assert "dex.row_population" not in [test["test"] for test in model["suggested_data_tests"]]
    assert [test["name"] for test in written(project, "with_orders")] == [
        "with_orders_keeps_rows_with_no_orders"
    ]


def test_no_story_carries_down_what_a_macro_read(tmp_path):
    fetch = "{% set v = run_query('select max(memo) from notes')[0][0] if execute else 'x' %}"
    files = {
        "models/s.yml": "sources: [{name: main, tables: [{name: notes}]}]",
        "models/tagged.sql": fetch
        + f"select id, '{{{{ v }}}}' as tag, id as {{{{ v }}}}_total from {source('notes')}",
        "models/shouted.sql": "select id, tag || '!' as tag from {{ ref('tagged') }}",
        "models/packed.sql": "select id, to_json(t)::text as doc from {{ ref('tagged') }} t",
        "models/long.sql": "select * from {{ ref('tagged') }}"
        " unpivot include nulls (amount for kind in (columns(* exclude (id, tag))))",
        **{
            f"models/below_{parent}.sql": f"select id, length({column}) + 1 as n"
            f" from {{{{ ref('{parent}') }}}} where id > 1"
            for parent, column in [
                ("tagged", "tag"),
                ("shouted", "tag"),
                ("packed", "doc"),
                ("long", "kind"),
            ]
        },
    }
    project = Project(tmp_path, files=files, package=False)
    project.load("create table notes as select 5 as id, 'zq_marker' as memo").build()
    outcome = project.cli("mutate", "--suggest-tests", "models/new")
    texts = [path.read_text() for path in (tmp_path / "models/new").iterdir()]
    assert len(texts) >= 3 and "zq_marker" not in "".join([*texts, outcome.out]).lower()
