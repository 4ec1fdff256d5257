"""Tests that kill under plain dbt kill here too, however they are written."""

import pytest

from dbt_dex.mutation import variant
from harness import Project

BASE = "{{ ref('base') }}"
ROWS = [{"id": n, "x": x} for n, x in [(1, 5), (2, 7), (3, 9)]]


def unit(model, overrides, ids, this=None):
    given = [{"input": "ref('base')", "rows": ROWS}]
    given += [{"input": "this", "format": "sql", "rows": this}] if this else []
    expect = {"rows": [{"id": n} for n in ids]}
    return {
        "name": f"of_{model}",
        "model": model,
        "overrides": overrides,
        "given": given,
        "expect": expect,
    }


MODELS = {
    "base": "select i as id, i * 2 as x from generate_series(1, 9) t(i)",
    "by_var": f"select id from {BASE} where x > {{{{ var('least', 0) }}}}"
    " {% if var('capped', false) %} and id < 100 {% endif %}",
    "by_env": f"select id from {BASE} where {{% if env_var('DEX_ALL', '') == '' %}} id < 100 and"
    " {% endif %} x >= {{ env_var('DEX_LEAST', '0') }}",
    "by_macro": f"select id from {BASE} where {{{{ measure() }}}} > 7 or id = 1",
    "by_run": "{{ config(materialized='incremental') }}"
    f"select id from {BASE} where {{% if is_incremental() %}}"
    " id > (select max(id) from {{ this }}) and {% endif %} x < {{ var('most', 99) }}",
    "by_branch": f"select id from {BASE} where {{% if var('other', false) %}} x > 7"
    " {% else %} x > 0 {% endif %}",
    "log": "{{ config(materialized='incremental') }}"
    f"select id from {BASE} {{% if is_incremental() %}}"
    " where id > (select max(log.id) from {{ this }}) {% endif %}",
    "orders": f"select id, x from {BASE} where id > 3 and x < 18",
    "reader": "select count(orders.id) as n from {{ ref('orders') }}",
    "audited": '{{ config(sql_header="insert into main.audit values (1); set variable n = 1;") }}'
    f"select id from {BASE} where id > 3",
    "refilled": '{{ config(sql_header="create or replace table main.lookup as select 3 as n;") }}'
    f"select id from {BASE}, main.lookup where id > n",
    "broken": f"select id from {BASE} where id > 3",
}
UNITS = [
    unit("by_var", {"vars": {"least": 7, "capped": True}}, [3]),
    unit("by_env", {"env_vars": {"DEX_ALL": "1", "DEX_LEAST": "7"}}, [2, 3]),
    unit("by_macro", {"macros": {"measure": "7"}}, [1]),
    unit(
        "by_run",
        {"macros": {"is_incremental": True}, "vars": {"most": 9}},
        [1, 2],
        "select 0 as id",
    ),
    unit("by_branch", {"vars": {"other": True}}, [3]),
    unit("broken", {}, [1]) | {"given": []},
]
FILES = {f"models/{name}.sql": sql for name, sql in MODELS.items()} | {
    "models/units.yml": {"unit_tests": UNITS},
    "macros/measure.sql": "{% macro measure() %}x{% endmacro %}",
    "tests/by_name.sql": "select orders.id from {{ ref('orders') }} where Orders.id <= 3",
    "tests/by_schema.sql": "select main.orders.id from {{ ref('orders') }}"
    " where {{ ref('orders') }}.id <= 3 and exists (select 1 from {{ ref('orders') }} o)",
    "tests/shadowed.sql": "with orders as (select * from {{ ref('orders') }})"
    " select orders.id from orders where orders.id <= 3",
    "tests/further.sql": "select reader.n from {{ ref('reader') }} where reader.n <> 5",
}
EDITS = [
    ("by_var", "`x > 0` includes", "x >", "x >="),
    ("by_env", "`x >= 0` excludes", "x >=", "x >"),
    ("by_env", "`id < 100` includes", "id <", "id <="),
    ("by_macro", "`x > 7` includes", "> 7", ">= 7"),
    ("by_run", "`x < 99` includes", "x <", "x <="),
    ("by_branch", "`x > 0` includes", "x > 0", "x >= 0"),
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("killers"), files=FILES, package=False)
    project.sql("create table audit (n int)")
    assert project.dbt("run").code == 0
    project.sql("delete from audit; update lookup set n = 4")
    return project


@pytest.fixture(scope="module")
def failing_in_dbt(project):
    """The models whose unit test fails once the edit is made by hand."""
    failing = set()
    for edits in (EDITS[:2] + EDITS[3:], EDITS[2:3]):
        project.write({f"models/{m}.sql": MODELS[m].replace(old, new) for m, _, old, new in edits})
        project.dbt("test", "--select", *(f"of_{edit[0]}" for edit in edits))
        statuses = {each.node.name: str(each.status) for each in project.last.result}
        assert set(statuses.values()) <= {"pass", "fail"}
        failing |= {edit for edit in edits if statuses[f"of_{edit[0]}"] == "fail"}
        project.write(FILES)
    return failing


def mutated(project, *options):
    with pytest.MonkeyPatch.context() as patch:  # one operator is enough, and quicker
        patch.setattr(variant, "OPERATORS", [o for o in variant.OPERATORS if o.name == "boundary"])
        outcome = project.cli("mutate", "--downstream", *options)
    return {model["node"].split(".")[2]: model for model in outcome.data["models"]}


@pytest.fixture(scope="module")
def models(project):
    return mutated(project)


def mutant(model, words):
    return next(each for each in model["mutants"] if words in each["description"])


def test_overrides_kill_exactly_where_they_do_in_dbt(models, failing_in_dbt):
    killed = {edit for edit in EDITS if mutant(models[edit[0]], edit[1])["status"] == "killed"}
    assert killed == failing_in_dbt and len(killed) == 4


def test_a_column_may_be_qualified_by_its_tables_name(models):
    assert models["orders"]["excluded_tests"] == {}
    killers = mutant(models["orders"], "`id > 3` includes")["killed_by"]
    assert [test.split(".")[2] for test in killers] == ["by_name", "by_schema", "shadowed"]
    assert mutant(models["orders"], "`x < 18` includes")["killed_downstream_by"] == [
        "test.sample.further"
    ]
    assert mutant(models["log"], "boundary")["equivalence"] == "distinguishable"


@pytest.mark.slow
def test_the_build_engine_keeps_the_names_too(project, models):
    built = mutated(project, "--select", "orders", "--engine", "build")
    assert built["orders"]["mutants"] == models["orders"]["mutants"]


def test_a_header_writes_nothing_outside_scratch_space(project, models):
    assert models["audited"]["engine"] == "build" and models["audited"]["mutants"]
    assert "sql_header" in models["refilled"]["not_mutated"]
    assert project.sql("select (select count(*) from audit), n from lookup") == [(0, 4)]


def test_the_hint_names_the_command_that_shows_the_error(project, models):
    [hint] = models["broken"]["excluded_tests"].values()
    outcome = project.dbt(*hint.split("`")[1].split()[1:])
    assert outcome.code == 1 and "of_broken" in outcome.out
