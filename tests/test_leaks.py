"""Values that could leave by a side door: a tiny range, an earlier build, a column's name."""

import json
import shutil

import pytest

from harness import Project, columns, git

PEOPLE = "{{ source('main', 'people') }}"
SALES = "{{ source('main', 'sales') }}"
SOURCES = {
    "sources": [{"name": "main", "tables": [{"name": n} for n in ("people", "sales", "late")]}]
}
DATA = """
create table people as select i as id, date '1931-07-10' + i::int % 9 as birth_date,
    771234560 + i as ssn, (771234560 + i)::varchar as passport, 1000 + i as points,
    date '2021-03-01' + i::int as joined, i / 7 as ratio from range(40) t(i);
create table sales as select i as id, i % 8 as shop_id, i + 1 as amount,
    ['Zq_north', 'Zq south', 'zq_phone'][i % 3 + 1] as buyer from range(48) t(i);
create table late as select i as id, '771-23-' || (4560 + i % 9) as memo,
    case when i = 1499 then 4111111111111111 else i end as ref from range(1500) t(i);
create table stays as select i as id, date '1931-07-10' + i::int as dod,
    timestamp '1931-07-10' + to_days(i::int) as "DeceasedAt", '1931-07-1' || i as date_of_death,
    date '1931-07-10' + i::int as died_on, 771234560 + i as death_date_key,
    date '1931-07-10' + i::int as sterbedatum, 771234560 + i as session_key,
    771234560 + i as "signingKey", i as deaths, i / 4 as revenue_dod, i as session_id,
    case when i < 4 then 771234560 + i end as four, case when i < 5 then i end as five,
    case when i = 0 then 771234560 else 'nan'::double end as one_finite from range(9) t(i);
"""
RANGE_MARKERS = ["1931-07-1", "1931-07-2", "7712345", "41111111"]


def seen_by(project, outcomes):
    """All that was printed or written since `forget`."""
    texts = {f"{name} printed": each.out + each.err for name, each in outcomes.items()}
    files = [*project.root.glob("dex_*"), *project.root.glob("models/**/*.yml")]
    files += [
        p for name in (".dex", "logs", "target/dex") for p in (project.root / name).rglob("*")
    ]
    return texts | {str(p): p.read_text(errors="replace") for p in files if p.is_file()}


def leaked(project, outcomes, markers):
    assert {name: each.err for name, each in outcomes.items() if each.code == 2} == {}
    return [
        (name, text[max(at - 80, 0) : at + 40])
        for name, text in seen_by(project, outcomes).items()
        for marker in markers
        if (at := text.lower().find(marker)) >= 0
    ]


def forget(project):
    """dbt's own runs log their SQL."""
    shutil.rmtree(project.root / "logs", ignore_errors=True)


def ranges(outcome, name):
    return {c["name"] for c in outcome.objects[name]["columns"] if c["max"] is not None}


def model(kind, select, more=""):
    return f"{{{{ config(materialized='{kind}'{more}) }}}} select {select} from {PEOPLE}"


SNAPSHOT = (
    "{% snapshot history %}{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    " select id, DAY as day from " + PEOPLE + "{% endsnapshot %}"
)
COPYING = {
    "models/s.yml": SOURCES,
    "models/edited.sql": model("table", "id, birth_date + 3 as day, ssn * 1.5::float8 as n, ratio"),
    "models/viewed.sql": model("view", "id, birth_date as day"),
    "models/moved.sql": model("table", "id, birth_date as day"),
    "models/grown.sql": model("incremental", "id, ssn as n") + " where id < 20",
    "models/texts.sql": model("table", "id, passport as code"),
    "models/below.sql": "select id, code::bigint as n from {{ ref('texts') }}",
    "models/digits.sql": "select id, replace(memo, '-', '')::bigint as n from {{ source('main', 'late') }}",
    "models/vacant.sql": model("table", "id") + " where id < 0",
    "models/stacked.sql": "select id from {{ ref('vacant') }} union all select id from " + SALES,
    "models/deleted.sql": model("table", "id, birth_date as day, points"),
    "snapshots/history.sql": SNAPSHOT.replace("DAY", "birth_date"),
}
CLEAN = {
    "models/edited.sql": model("table", "id, joined as day, ratio as n, ratio"),
    "models/viewed.sql": model("view", "id, joined as day"),
    "models/moved.sql": f"select id, date '2021-03-01' + amount::int as day from {SALES}",
    "models/grown.sql": model("incremental", "id, points as n")
    + " {% if is_incremental() %} where id >= 20 {% endif %}",
    "models/texts.sql": model("table", "id, points::varchar as code"),
    "models/deleted.sql": None,
    "snapshots/history.sql": SNAPSHOT.replace("DAY", "joined"),
}


@pytest.fixture(scope="module")
def edited(tmp_path_factory, engine):
    project = Project(tmp_path_factory.mktemp("edited"), engine, COPYING).load(DATA).build()
    project.write(CLEAN)
    project.build("--select", "grown", "history")
    forget(project)
    return project


def test_no_range_shows_a_death_a_key_or_what_an_earlier_build_copied(edited):
    outcomes = {
        "narrow": edited.cli("profile", "--select", "below", "digits"),
        "narrow jinja": edited.operation("profile", python=False, select="digits"),
        "check": edited.cli("check"),
        "drift": edited.cli("drift", "--accept"),
        "jinja": edited.operation("profile", python=False),
    }
    assert leaked(edited, outcomes, [*RANGE_MARKERS, "11568518"]) == []
    for door in ("check", "jinja"):
        assert ranges(outcomes[door], "stays") == {
            "id",
            "deaths",
            "revenue_dod",
            "session_id",
            "five",
        }
    flags = columns(outcomes["check"].objects["stays"])
    assert flags["dod"]["pii"]["category"] == "date_of_death"
    assert flags["session_key"]["pii"]["category"] == "credential"
    assert ranges(outcomes["check"], "edited") == {"id", "ratio"}
    assert ranges(outcomes["check"], "deleted") == {"id", "points"}
    assert ranges(outcomes["check"], "stacked") == {"id"}
    assert ranges(outcomes["narrow"], "below") == {"id"}
    assert "edited.day" in outcomes["check"].notes


def test_a_rebuild_gives_the_range_back_and_a_stored_tiny_range_goes(edited):
    edited.build("--select", "edited")
    assert ranges(edited.cli("map"), "edited") == {"id", "day", "n", "ratio"}
    path = edited.root / ".dex/dev/map.json"
    stored = json.loads(path.read_text())
    [stays] = (obj for obj in stored["objects"] if obj["name"] == "stays")
    columns(stays)["four"] |= {"min": 771234560, "max": 771234563}
    path.write_text(json.dumps(stored))
    assert edited.cli("map", "--select", "edited").code == 0
    assert "7712345" not in path.read_text()


PIVOTING = {
    ".gitignore": "*\n!models/\n!macros/\n!*.sql\n!*.yml\n",
    "macros/spread.sql": """
{% macro spread(column) %}
  {% set found = run_query('select distinct ' ~ column ~ ' from main.sales order by 1').columns[0].values() if execute else [] %}
  {% for value in found %}, sum(case when {{ column }} = '{{ value }}' then amount else 0 end) as "{{ value }}"{% endfor %}
{% endmacro %}""",
    "models/s.yml": SOURCES
    | {
        "exposures": [
            {"name": "board", "type": "dashboard", "owner": {"name": "A"}}
            | {"depends_on": ["ref('wide')", "ref('starred')", "ref('native')"]}
        ],
    },
    "models/wide.sql": "{{ config(materialized='incremental', unique_key='shop_id') }}"
    f" select shop_id {{{{ spread('buyer') }}}} from {SALES} group by shop_id",
    "models/starred.sql": "{{ config(materialized='table') }} select 1 as one, w.* from"
    f" {{{{ ref('wide') }}}} w left join {SALES} s on s.id = w.shop_id",
    "models/doubled.sql": "{{ config(materialized='table') }} select shop_id"
    " {% for c in adapter.get_columns_in_relation(ref('wide'))[1:] %},"
    """ 2 * "{{ c.name }}" as "{{ c.name }}_twice" {% endfor %} from {{ ref('wide') }}""",
    "models/native.sql": "{{ config(materialized='table') }}"
    f" pivot {SALES} on buyer using sum(amount) group by shop_id",
    "models/fixed.sql": "select shop_id {% for n in ['low', 'high'] %}, max(amount) as {{ n }}_mark"
    f" {{% endfor %}} from {SALES} group by shop_id",
}
PLAIN = (
    "{{ config(materialized='KIND') }}"
    + f" select shop_id, sum(amount) as total from {SALES} group by 1"
)


@pytest.fixture(scope="module")
def pivoting(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pivoting"), files=PIVOTING).load(DATA).build()
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Pivot"]):
        git(project, *words)
    project.dbt("docs", "generate")
    shutil.copytree(project.root / "target", project.root / "before")
    forget(project)
    return project


def test_no_command_shows_a_name_that_was_made_from_a_cell(pivoting):
    outcomes = {
        "lineage": pivoting.cli("lineage", "--query"),
        "contracts": pivoting.cli("contracts"),
        "inventory": pivoting.cli("inventory"),
        "check": pivoting.cli("check", "--accept"),
        "narrow": pivoting.cli("map", "--select", "fixed"),
        "accept": pivoting.cli("drift", "--accept"),
        "docs": pivoting.cli("docs"),
        "scaffold": pivoting.cli("scaffold"),
        "jinja": pivoting.operation("profile", python=False),
    }
    assert leaked(pivoting, outcomes, ["zq_", "zq "]) == []
    for door in ("check", "jinja"):
        objects = outcomes[door].objects
        assert list(columns(objects["starred"])) == ["one", "shop_id", "?3", "?4", "?5"]
        assert list(columns(objects["fixed"])) == ["shop_id", "low_mark", "high_mark"]
        assert objects["wide"]["grain"] == ["shop_id"]
    assert columns(outcomes["check"].objects["native"])["?2"]["non_null_count"] == 8
    edges = outcomes["lineage"].data["edges"]
    assert any(e["source_column"] == "amount" and "?v" in str(e["target_column"]) for e in edges)


def test_nor_once_the_model_has_stopped_pivoting(pivoting):
    kinds = {"wide": "incremental", "native": "table"}
    pivoting.write({f"models/{n}.sql": PLAIN.replace("KIND", kind) for n, kind in kinds.items()})
    pivoting.dbt("compile")
    forget(pivoting)
    outcomes = {
        "plan": pivoting.cli("plan", "--state", "before"),
        "lineage": pivoting.cli("lineage", "--query"),
        "diff": pivoting.cli("diff", "--state", "before", "--show-sql"),
        "mutate": pivoting.cli("mutate", "--select", "doubled"),
        "rows": pivoting.cli("rows"),
        "check": pivoting.cli("check", "--against", "main"),
        "drift": pivoting.cli("drift"),
        "docs": pivoting.cli("docs"),
        "jinja": pivoting.operation("profile", python=False),
    }
    assert leaked(pivoting, outcomes, ["zq_", "zq "]) == []
    assert outcomes["mutate"].data["models"][0]["mutants"]
    [wide] = (m for m in outcomes["diff"].data["models"] if m["node"].endswith(".wide"))
    assert {c["name"] for c in wide["columns"]} == {"?1", "?2", "?3", "total"}
    assert any("?" in f["message"] + str(f["column"]) for f in outcomes["plan"].json["findings"])
    assert outcomes["drift"].json["findings"] == []
