"""Suggested tests, judged by a real `dbt build` and the build engine."""

from importlib.metadata import version

import pytest
import yaml

from harness import Project

FILES = {
    "models/s.yml": """
sources:
  - name: main
    tables:
      - name: sales
        columns:
          - {name: id, data_tests: [unique, not_null]}
          - {name: kind, data_tests: [{accepted_values: {arguments: {values: [web, shop]}}}]}
      - {name: people}
""",
    "models/big.sql": "{{ config(materialized='ephemeral') }}"
    "select id, person_id, amount from {{ source('main', 'sales') }} where amount >= 100 and kind = 'web'",
    "models/totals.sql": "select p.id, coalesce(sum(b.amount), 0) as total, current_date as as_of, random() as r"
    " from {{ source('main', 'people') }} p left join {{ ref('big') }} b on b.person_id = p.id group by 1",
    "models/log.sql": "{{ config(materialized='incremental', unique_key='id') }}"
    "select id, amount from {{ source('main', 'sales') }}"
    " {% if is_incremental() %} where id > (select max(t.id) from {{ this }} t) {% endif %}",
    "models/latest.sql": "select id from (select id, row_number() over (partition by person_id"
    " order by amount desc) as n from {{ source('main', 'sales') }}) r where n = 1",
    "models/by_kind.sql": "select kind, sum(amount) as amount from {{ source('main', 'sales') }} group by 1",
}
DATA = """
create table sales as select 7712300 + i as id, 7712300 + i % 5 as person_id, 77123 + i as amount,
    ['web', 'shop'][i % 2 + 1] as kind, 'zq_marker' as memo from range(20) t(i);
create table people as select 7712300 + i as id, 'zq_marker' as memo from range(6) t(i);
"""


def survivors(outcome):
    return [
        m for model in outcome.data["models"] for m in model["mutants"] if m["status"] == "survived"
    ]


@pytest.mark.slow
def test_suggested_tests_pass_and_kill(tmp_path, engine):
    project = Project(tmp_path, engine, FILES).load(DATA).build()
    first = project.cli("mutate", "--suggest-tests", "models/suggested", "--all-tests")
    texts = {path.name: path.read_text() for path in (tmp_path / "models/suggested").iterdir()}
    assert len(survivors(first)) >= 12 and first.data["suggested"]["remaining"] == 0
    assert not any(marker in text for text in texts.values() for marker in ("zq_marker", "77123"))

    tests = [test for text in texts.values() for test in yaml.safe_load(text)["unit_tests"]]
    assert not {"as_of", "r"} & {
        name for test in tests for row in test["expect"]["rows"] for name in row
    }
    for rows in (g["rows"] for test in tests for g in test["given"] if "'sales'" in g["input"]):
        ids = [row["id"] for row in rows if "id" in row]
        assert len(set(ids) - {None}) == len(ids) <= len(rows) <= 6
        assert {row.get("kind") for row in rows} <= {"web", "shop", None}
    for test in (test for test in tests if test["model"] == "latest"):
        places = [(row.get("person_id"), row.get("amount")) for row in test["given"][0]["rows"]]
        assert len(set(places)) == len(places), "a tie would make the test flaky"
    listed = {
        t["test"] for model in first.data["models"] for t in model.get("suggested_data_tests", [])
    }
    assert "dex.reconciles" in listed
    assert (
        tmp_path / "tests/suggested/dex_by_kind__amount_adds_up_to_amount_in_sales.sql"
    ).exists()
    [summed] = [test for test in tests if test["name"].startswith("totals_total_is_sum_of_amount")]
    assert summed["description"].startswith("`total` is the sum of `amount`")
    assert any(test["name"].startswith("latest_keeps_row_with_highest_amount") for test in tests)

    project.build()
    assert survivors(project.cli("mutate", "--engine", "build")) == []


def test_no_test_expects_the_order_of_an_aggregate_that_has_none(tmp_path, engine):
    """The inner ORDER BY hides the choice from a run on reversed rows, and no engine must keep it."""
    rows = "(select * from {{ source('main', 'sales') }} order by memo) s group by person_id"
    files = {
        "models/s.yml": {"sources": [{"name": "main", "tables": [{"name": "sales"}]}]},
        "models/loose.sql": "select string_agg(memo, '|') as memos, person_id,"
        f" string_agg(distinct kind, '|') filter (where id > 0) as kinds from {rows}"
        " having count(*) > 1 and count(distinct memo) > 1",
        "models/sorted.sql": f"select person_id, string_agg(memo, '|' order by id) as memos from {rows}",
    }
    project = Project(tmp_path, engine, files, package=False).load(DATA)
    project.cli("mutate", "--suggest-tests", "models/new", settings={"suggest_patience": 30})

    def lists(name):
        tests = yaml.safe_load((tmp_path / f"models/new/dex_{name}.yml").read_text())["unit_tests"]
        cells = (cell for test in tests for row in test["expect"]["rows"] for cell in row.values())
        return [cell for cell in cells if len(set(str(cell).split("|"))) > 1]

    assert lists("sorted") and not lists("loose")


@pytest.mark.skipif(version("dbt-core").startswith("1.10."), reason="functions came with 1.11")
def test_a_function_as_parent_and_jinja_in_accepted_values(tmp_path, engine):
    accepted = {"kind": "{{ var('kinds', ['web']) }}", "memo": ["{{ var('memo', 'hi') }}"]}
    columns = [
        {"name": name, "data_tests": [{"accepted_values": {"arguments": {"values": values}}}]}
        for name, values in accepted.items()
    ]
    sales = {"name": "sales", "columns": columns}
    files = {
        "functions/twice.sql": "select n * 2",
        "functions/f.yml": "functions: [{name: twice, arguments: [{name: n, data_type: bigint}],"
        " returns: {data_type: bigint}}]",
        "models/s.yml": {"sources": [{"name": "main", "tables": [sales]}]},
        "models/doubled.sql": "select id, {{ function('twice') }}(amount) as more"
        " from {{ source('main', 'sales') }} where amount > 7 and kind || memo <> 'x'",
    }
    project = Project(tmp_path, engine, files, package=False).load(DATA)
    project.sql(
        "create macro twice(n) as n * 2"
        if engine == "duckdb"
        else "create function twice(n bigint) returns bigint return n * 2"
    )
    settings = {"metered": True, "suggest_patience": 12}
    assert project.cli("mutate", settings=settings).data["cost"]["left_out"]
    outcome = project.cli(
        "mutate", "--suggest-tests", "models/new", settings={"suggest_patience": 12}
    )
    tests = yaml.safe_load((tmp_path / "models/new/dex_doubled.yml").read_text())["unit_tests"]
    rows = [row for test in tests for row in test["given"][0]["rows"]]
    assert {row.get(name) for row in rows for name in ("kind", "memo")} - {None} == {"web", "hi"}
    assert outcome.data["suggested"]["killed"] >= 3
    assert project.dbt("test", "--select", "test_type:unit").code == 0


def test_the_clock_is_stopped_and_no_reported_fault_is_locked_in(tmp_path):
    sales, people = (f"{{{{ source('main', '{name}') }}}}" for name in ("sales", "people"))
    files = {
        "models/s.yml": "sources: [{name: main, tables: [{name: sales}, {name: people}]}]",
        "models/ages.sql": "select id, date_diff('day', sold_at, {{ dbt.current_timestamp() }}) * 24"
        f" as hours from {sales}",
        "models/undone.sql": f"select p.id, s.amount from {people} p\n"
        f"left join {sales} s on s.person_id = p.id\nwhere s.amount <> 5",
        "models/days.sql": "select date '2024-01-01' + i::int as date_day from range(99) t(i) where i < 60",
    }
    project = Project(tmp_path, files=files, package=False).load(
        DATA + "alter table sales add sold_at timestamp default '2020-02-02'"
    )
    outcome = project.build().cli("mutate", "--suggest-tests", "models/new")
    by_model = {m["node"].split(".")[2]: m["mutants"] for m in outcome.data["models"]}
    assert all(each["suggested_test"] for each in by_model["ages"])
    assert "dbt.current_timestamp" in (tmp_path / "models/new/dex_ages.yml").read_text()
    filters = [each for each in by_model["undone"] if each["line"] == 3]
    assert filters and all("would lock in" in each["not_killed_because"] for each in filters)
    assert {each.get("suggested_data_test") for each in by_model["days"]} >= {
        "dex_days__has_60_rows"
    }
    project.build()


def test_a_macro_that_lists_columns_is_overridden_and_windows_get_no_ties(tmp_path):
    sales = "source('main', 'sales')"
    files = {
        "models/s.yml": "sources: [{name: main, tables: [{name: sales}]}]",
        "macros/m.sql": "{% macro listed(columns, more='') %}"
        "{{ columns | map(attribute='name') | join(more ~ ', ') }}{% endmacro %}",
        "models/wide.sql": f"select {{{{ listed(adapter.get_columns_in_relation({sales})) }}}}"
        f", '{{{{ target.schema }}}}.x' as origin from {{{{ {sales} }}}} where amount > 7",
        "models/logic.sql": "select"
        f" {{{{ listed(adapter.get_columns_in_relation({sales}), ' is null') }}}}"
        f" from {{{{ {sales} }}}} where amount > 7",
        "models/prefixed.sql": f"select {{{{ sample.listed(adapter.get_columns_in_relation({sales}))"
        f" }}}} from {{{{ {sales} }}}} where amount > 7",
        "models/dispatched.sql": "select {{ adapter.dispatch('names')"
        f"({sales}) }}}} from {{{{ {sales} }}}} where amount > 7",
        "macros/n.sql": "{% macro default__names(of) %}"
        "{{ listed(adapter.get_columns_in_relation(of)) }}{% endmacro %}",
        "models/moody.sql": "{% if execute and flags.WHICH == 'build' %}"
        f"{{% do run_query('select 1 from ' ~ {sales}) %}}{{% endif %}}"
        f" select id from {{{{ {sales} }}}} where amount > 7",
        "models/steps.sql": "select id, lag(id) over (partition by person_id order by amount, id % 1)"
        f" as earlier from {{{{ {sales} }}}} where kind = 'web'",
    }
    project = Project(tmp_path, files=files, package=False).load(DATA).build()
    outcome = project.cli("mutate", "--suggest-tests", "models/new")
    tests = yaml.safe_load((tmp_path / "models/new/dex_wide.yml").read_text())["unit_tests"]
    assert [*{test["overrides"]["macros"]["listed"] for test in tests}] == [
        "id, person_id, amount, kind, memo\n"
    ]
    assert "origin" not in str(tests), "another target would give another"
    by_model = {m["node"].split(".")[2]: m["mutants"] for m in outcome.data["models"]}
    assert all("suggested_test" in each for each in by_model["wide"] + by_model["prefixed"])
    assert all("catalog" in each["not_killed_because"] for each in by_model["dispatched"])
    assert not (tmp_path / "models/new/dex_logic.yml").exists()
    assert all("flags.WHICH" in each["not_killed_because"] for each in by_model["moody"])
    for test in yaml.safe_load((tmp_path / "models/new/dex_steps.yml").read_text())["unit_tests"]:
        rows = [row for row in test["given"][0]["rows"] if row.get("kind") == "web"]
        places = {(row.get("person_id"), row.get("amount")) for row in rows}
        assert len(places) == len(rows) or "earlier" not in str(test["expect"])
    project.build()


def test_rows_keep_the_derived_key_and_the_order_of_events(tmp_path):
    files = {
        "models/tickets.sql": "select n as ticket_id, min(t) as created_at, max(t) as paid_at,"
        " count(*) as replies from {{ ref('events') }} group by 1",
        "seeds/events.csv": "n,t\n1,2020-01-01 10:00:00\n2,2020-01-02 10:00:00\n",
        "models/stats.sql": "select sum(replies) as replies, max(paid_at - created_at)::text as wait"
        " from {{ ref('tickets') }} where paid_at > '2023-06-01' and created_at < '2025-01-01'",
    }
    project = Project(tmp_path, files=files, package=False).build()
    project.cli("mutate", "--select", "stats", "--suggest-tests", "models/new")
    tests = yaml.safe_load((tmp_path / "models/new/dex_stats.yml").read_text())["unit_tests"]
    [rows] = [
        test["given"][0]["rows"]
        for test in tests
        if "sum_of" in test["name"] or "aggregated" in test["name"]
    ][:1]
    assert len({row["ticket_id"] for row in rows}) == len(rows) == 2
    assert all(row["created_at"] <= row["paid_at"] for row in rows)


def test_the_same_project_gives_the_same_files_and_edits_are_kept(tmp_path):
    project = Project(tmp_path, files=FILES).load(DATA).build()
    options = ["mutate", "--select", "big", "--suggest-tests"]
    project.cli(*options, "one")
    project.cli(*options, "two")
    path = tmp_path / "two/dex_big.yml"
    assert path.read_text() == (tmp_path / "one/dex_big.yml").read_text()

    path.write_text(edited := "# checked\n" + path.read_text())
    again = project.cli(*options, "two")
    assert path.read_text() == edited
    assert "has been edited" in survivors(again)[0]["not_killed_because"]
