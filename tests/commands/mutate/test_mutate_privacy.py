"""What a macro reads from the warehouse while a model compiles reaches no output and no log."""

import pytest

from harness import Project

MARKERS = ["zq_", "7712345", "1931-07"]
SALES = "{{ source('main', 'sales') }}"
FILES = {
    "macros/values.sql": """
{% macro values_of(column) %}
  {% if not execute %}{{ return([]) }}{% endif %}
  {% set found = run_query('select distinct ' ~ column ~ ' from main.sales order by 1') %}
  {% do run_query("select '" ~ found[0][0] ~ "' as first_one") %}
  {{ return(found.columns[0].values()) }}
{% endmacro %}""",
    "models/s.yml": """
sources: [{name: main, tables: [{name: sales}, {name: moods}]}]
unit_tests:
  - name: keeps_two
    model: by_mood
    given: [{input: "source('main', 'moods')", rows: [{id: 2}]}]
    expect: {rows: [{id: 2}]}
""",
    "models/pivoted.sql": "select id {% for kind in values_of('kind') %},"
    " sum(case when kind = '{{ kind }}' then amount else 0 end) as {{ kind | lower }}_total"
    f" {{% endfor %}} from {SALES} where id > 1 group by id",
    "models/looped.sql": "select id {% for c in adapter.get_columns_in_relation(ref('pivoted'))[1:] %},"
    " coalesce({{ c.name }}, 0) as {{ c.name }} {% endfor %} from {{ ref('pivoted') }}",
    "models/starred.sql": "select * from {{ ref('pivoted') }} where id > 3",
    "models/named.sql": "{% set k = (values_of('kind') or ['a'])[0] %}"
    f"with {{{{ k }}}} as (select id from {SALES} where id < 9)"
    f" select s.id from {SALES} s left join {{{{ k }}}} on {{{{ k }}}}.id = s.id",
    "models/direct.sql": "{% set top = adapter.execute('select max(amount), min(born) from main.sales',"
    " fetch=true)[1][0] if execute else [0, 0] %}{{ config(materialized='ephemeral') }}"
    f"select id, amount from {SALES} where amount < {{{{ top[0] }}}} and born > '{{{{ top[1] }}}}'",
    "models/over_direct.sql": "select id from {{ ref('direct') }} where amount >= 5",
    "models/listed.sql": "select {{ adapter.get_columns_in_relation(source('main', 'sales'))"
    f" | map(attribute='name') | join(', ') or 1 }}}} from {SALES} where id > 2",
    "models/joined.sql": f"select a.id from {SALES} a join {SALES} b on a.id = b.id + 1"
    " and b.kind <> '{{ values_of('kind') | first }}' and b.amount > {{ values_of('amount') | first }}",
    "models/by_mood.sql": "select id, mood from {{ source('main', 'moods') }} where id >= 1",
}


@pytest.fixture(scope="module")
def seen(engine, tmp_path_factory):
    root = tmp_path_factory.mktemp("fetched")
    project = Project(root, engine, FILES, package=False).load(
        """create table sales as select i as id, 'Zq_kind' || i % 2 as kind, 77123450 + i as amount,
        date '1931-07-10' + i::int as born from range(9) t(i)"""
    )
    project.sql(
        """create type mood as enum ('zq_glad', 'zq_sad');
        create table moods as select 1 as id, 'zq_glad'::mood as mood"""
    )
    assert project.dbt("run").code == 0
    for folder in ("logs", "target"):  # dbt's own run holds the compiled SQL
        (root / folder).rename(root / f"{folder}_of_dbt")
    options = ["--suggest-tests", "suggested", "--report", root / "suggested/report.json"]
    outcomes = [
        project.cli("mutate", *options, settings={"suggest_patience": 12}),
        project.cli("mutate", "-s", "looped", "starred", format="text"),
        project.cli("rows"),
    ]
    return project, outcomes


def test_no_marker_is_shown_stored_suggested_or_logged(seen):
    project, outcomes = seen
    assert [outcome.code for outcome in outcomes[:2]] == [0, 0]
    texts = {f"outcome {n}": each.out + each.err for n, each in enumerate(outcomes)}
    for folder in (".dex", "logs", "target", "suggested"):
        files = (path for path in (project.root / folder).rglob("*") if path.is_file())
        texts |= {path.name: path.read_bytes().decode(errors="replace") for path in files}
    assert {"dbt.log", "mutate.json", "report.json", "dex_starred.yml"} <= texts.keys()
    assert "create table" in texts["dbt.log"]
    assert [(name, m) for name, text in texts.items() for m in MARKERS if m in text.lower()] == []


def test_what_people_wrote_stays_readable(seen):
    models = {m["node"].split(".")[2]: m["mutants"] for m in seen[1][0].data["models"]}
    words = {name: [m["description"] for m in mutants] for name, mutants in models.items()}
    assert sum("the branch `kind = '?'` is missing" in each for each in words["pivoted"]) == 1
    assert "`id > 1` includes its boundary" in words["pivoted"]
    assert "`amount < ?` includes its boundary" in words["direct"]
    assert len({m["id"] for m in models["pivoted"]}) == len(models["pivoted"])
    assert "read from the warehouse" in models["pivoted"][0]["not_killed_because"]
    assert "`id > 2` includes its boundary" in words["listed"]
    assert "warehouse" not in models["listed"][0]["not_killed_because"]
    assert all(m["suggested_test"] for m in models["over_direct"])


def test_an_id_does_not_depend_on_a_value(seen):
    def ids(outcome):
        return [
            m["id"] for e in outcome.data["models"] if "direct" in e["node"] for m in e["mutants"]
        ]

    project, outcomes = seen
    project.sql("update sales set amount = amount + 1")
    assert sorted(ids(project.cli("mutate", "-s", "direct+"))) == sorted(ids(outcomes[0]))
