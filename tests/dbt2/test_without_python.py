"""With `dbt deps` alone, dbt 2 gives what dbt-core gives. Some of its Jinja differs silently."""

import itertools
import json
import re

import pytest
from both import Both

from dbt_dex.profiler.host import Macros
from harness import AWKWARD

pytestmark = pytest.mark.dbt2

WAIVERS = [
    {"rule": "pii", "node": "members", "column": "LON", "reason": "It's <not> a *place*_"},
    {"rule": "near_unique_key", "node": "main.payments", "reason": "Known"},
    {"rule": "pii", "node": "membres", "reason": "Misspelt"},
    {"rule": "pii", "node": "users", "column": "strype_id", "reason": "Misspelt"},
]
SETTINGS = {
    "waivers": WAIVERS,
    "pii_patterns": [{"pattern": "seat|stripe*", "category": "financial", "confidence": 0.6}],
    "ranking_hints": ["tick*s"],
}
LARGE = {"refute_rows": 100, "large_table_rows": "5_00", "shape_rows": 50}
TESTS = """
sources:
  - name: main
    tables:
      - {name: users, data_tests: [{dex.no_unreviewed_pii: {name: ok_pii}}]}
      - {name: members, data_tests: [{dex.no_unreviewed_pii: {name: bad_pii}}]}
      - {name: people}
      - {name: teams}
      - name: activity
        data_tests:
          - dex.grain: {name: ok_grain, arguments: {columns: [id, team_id]}}
          - dex.grain: {name: bad_grain, arguments: {columns: "team_id, status_id"}}
          - dex.join_integrity: {name: ok_join, arguments: {to: "source('main', 'people')", columns: [person_id], to_columns: [id]}}
          - dex.join_integrity: {name: bad_join, arguments: {to: "source('main', 'teams')", columns: [team_id], to_columns: [id], tolerance: 0.5}}
models:
  - name: some
    data_tests:
      - dex.no_unreviewed_pii: {name: ok_model_pii}
      - dex.row_population: {name: ok_rows, arguments: {parent: "source('main', 'people')", tolerance: 0.5}}
      - dex.row_population: {name: bad_rows, arguments: {parent: "source('main', 'people')"}}
      - dex.row_population: {name: error_needs_python}
    columns:
      - name: id
        data_tests:
          - dex.reconciles: {name: ok_total, arguments: {to: "source('main', 'people')", to_where: k = 1}}
          - dex.reconciles: {name: bad_total, arguments: {to: "source('main', 'people')"}}
  - name: contacts
    data_tests: [{dex.no_unreviewed_pii: {name: ok_waived_pii}}]
    columns:
      - {name: correo, config: {meta: {dex: {waivers: [{rule: pii, reason: Invented}]}}}}
"""
NAMES = """
{% macro describe(table, name, type, patterns) %}
  {% set words, entity, family = dex._words(name), dex._entity(table), dex._family(type) %}
  {% set role = dex._role(words, family, entity) %}
  {% do return([name, words, entity, family, role, dex._naming_score(name), dex._markdown(name),
    dex._pii_by_name({'family': family, 'role': role, 'data_type': type}, words, entity, patterns)]) %}
{% endmacro %}
{% macro names(cases) %}
  {% set patterns = dex._pii_patterns({'pii_patterns': []}) %}
  {% for table, name, type in cases %}{% do print(tojson(describe(table, name, type, patterns))) %}{% endfor %}
{% endmacro %}
"""


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    files = {
        "models/t.yml": TESTS,
        "models/some.sql": "select * from {{ source('main', 'people') }} where k = 1",
        "models/contacts.sql": "select id, correo from {{ source('main', 'members') }}",
        "macros/names.sql": NAMES,
    }
    project = Both(tmp_path_factory.mktemp("awkward"), files=files).load(AWKWARD)
    project.sql("drop view broken")
    assert project.on(2).dbt("run").code == 0
    return project


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Both.shop(tmp_path_factory.mktemp("shop"))


def timeless(text):
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "", text).strip()


def assert_same(project, command, **options):
    old, new = (project.on(v).operation(command, python=False, **options) for v in (1, 2))
    assert (old.code, new.code) == (0, 0), old.out + new.out + new.err
    read = str if "format" in options else json.loads
    assert read(timeless(new.out)) == read(timeless(old.out))
    return new


@pytest.mark.parametrize(
    "options",
    [
        {"settings": SETTINGS, "exclude": "activity"},
        {"settings": LARGE, "select": "daily_stock split_orders pay* tickets"},
        {"settings": SETTINGS, "format": "text", "select": ["Order Lines", "odd_* mem* 注文 pay*"]},
        {"settings": SETTINGS, "format": "markdown", "select": ["Order Lines", "members"]},
        {"budget": 9000, "exclude": "t*"},
    ],
)
def test_awkward_tables(awkward, options):
    assert_same(awkward, "profile", **options)


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("profile", {}),
        ("inventory", {"format": "text"}),
        ("inventory", {"select": "1+orders+1 @stg_products", "exclude": "path:seeds,raw_pr*"}),
        ("inventory", {"select": "config.materialized:view shop.marts.cash* +exposure:*"}),
    ],
)
def test_the_shop(shop, command, options):
    assert "orders" in assert_same(shop, command, **options).out


@pytest.mark.parametrize(
    "options",
    [
        {"selct": "x"},
        {"select": "membres"},
        {"budget": "1x"},
        {"schemas": "nowhere"},
        {"settings": {"shape_rows": [1, "a"]}},
        {"settings": {"waivers": [{"rule": "pi", "node": "a", "reason": "b"}]}},
        {"select": "payments", "fail_on": "error"},
    ],
)
def test_errors(awkward, options):
    old, new = (awkward.on(v).operation("profile", python=False, **options) for v in (1, 2))
    message = re.search(r"Compilation Error.*\n\s*(.+)", old.out)[1]
    assert new.code == 1 and message in new.out + new.err


def test_names(awkward):
    names = [
        "id",
        "userID",
        "URLsSeen",
        "customer_key",
        "cust_no",
        "paid",
        "fk_user",
        "id_2",
        "uuid",
        "row_hash",
        "order_sk",
        "Größe",
        "número_tel",
        "prénom",
        "顧客_email_id",
        "é_phone_type",
        "is_phone",
        "num_phones",
        "num_telephone",
        "ip_address",
        "home_address",
        "FIRSTNAME",
        "name",
        "product_name",
        "c_name",
        "nickname",
        "salary_year_to_date",
        "dob",
        "lat_deg",
        "notes",
        "total",
        "tmp_x",
        "stg_x",
        "dim_x",
        "a__b_",
        "updated_at",
        "code",
        "zipcode",
        "api_token",
        "*a|b*",
    ]
    tables = [
        "stg_shop__customers",
        "women",
        "indices",
        "matrices",
        "analyses",
        "shelves",
        "knives",
        "movies",
        "cities",
        "statuses",
        "skus",
        "people",
        "class",
        "dim_user_v2",
        "payroll",
    ]
    types = """VARCHAR;int;INTEGER[];INTERVAL;DECIMAL(12,0);NUMBER(9,2);double precision;date;
        datetime;time with time zone;boolean;uuid;ENUM;JSON;STRUCT("e mail" VARCHAR, n INT)"""
    others = [each.strip() for each in types.split(";")]
    typed = [(name, "text") for name in names] + list(zip(names, itertools.cycle(others)))
    cases = [[table, *each] for table, each in zip(itertools.cycle(tables), typed)]
    arguments = json.dumps({"cases": cases})
    words = "run-operation", "names", "--args", arguments, "--quiet"
    old, new = (awkward.on(v).dbt(*words).out.splitlines() for v in (1, 2))
    assert len(old) == len(cases) and [*map(json.loads, new)] == [*map(json.loads, old)]


def test_the_generic_tests(awkward):
    said = awkward.on(2).dbt("test")
    results = json.loads((awkward.root / "target/run_results.json").read_text())["results"]
    statuses = {each["unique_id"].split(".")[2]: each["status"] for each in results}
    expected = {"ok": "pass", "bad": "fail", "error": "error"}
    names = re.findall(r"name: ((ok|bad|error)_\w+)", TESTS)
    assert statuses == {name: expected[start] for name, start in names}, said.out + said.err


def test_the_shop_builds_and_the_gate_fills_the_same_tables(shop):
    shop.on(2).build("--full-refresh")
    seen = []
    for version in (1, 2):
        outcome = shop.on(version).dbt("build", "-s", "package:dex", "--vars", "dex_models: true")
        assert outcome.code == 1 and "dex_no_unwaived_errors" in outcome.out + outcome.err
        (advice,) = shop.sql("select fix from dex.dex_findings where rule_name = 'not_run'")[0]
        assert ("uv tool install" in advice) == (version == 2)
        tables = [shop.sql(f"from dex.dex_{name}") for name in Macros()._table_layouts()]
        rows = (timeless(str(row)) for table in tables for row in table if row[0] != "not_run")
        seen.append(sorted(rows))
        shop.sql("drop schema dex cascade")
    assert seen[0] == seen[1] and len(seen[0]) > 100


def test_the_advice_leaves_the_program_alone(awkward):
    outcome = awkward.on(2).operation("map")
    said = outcome.out + outcome.err
    assert "uv tool install ./dbt_packages/dex --with dbt-duckdb" in said
    assert "`dbt-dex map`" in said and "pip install" not in said
