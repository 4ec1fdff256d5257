"""No value leaves the warehouse, and nothing but a SELECT reaches it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_dex.core.errors import DexError, QueryError
from dbt_dex.core.workspace import Workspace
from dbt_dex.profiler.host import Macros
from dbt_dex.sql.guard import require_scratch, require_select
from harness import Project, columns

MARKERS = ["zq_marker", "77123456", "1931-07-1"]
WRITES = [
    "drop table t",
    "select 1; drop table t",
    "select 1 /* ' */; drop table t; -- '",
    "select e'\\''; drop table t; --'",
    "select $$'$$; drop table t; --'",
    "with d as (delete from t returning *) select * from d",
    "select * into u from t",
    "select * from t for update",
    "select nextval('s')",
    "copy (select 1) to 'f'",
    "",
]


@pytest.fixture
def dex():
    macros = Macros({"dbt": {"type_string": lambda: "text"}})
    vars(macros)["_warehouse"] = macros.default__dex_traits
    return macros


def test_markers_stay_in_the_warehouse(tmp_path, engine):
    project = Project(tmp_path, engine).load(
        """create table t as select 'zq_marker' || i as id, 'zq_marker@x.org' as note,
        771234560 + i as ssn, date '1931-07-10' + i::int % 9 as birth_date from range(500) t(i)"""
    )
    project.sql(
        """create type mood as enum ('zq_marker_a', 'zq_marker''b)');
        create table e as select 'zq_marker_a'::mood as m, array['zq_marker_a'::mood] as ms;
        create view failing as select cast(id as int) as n from t"""
    )
    outcomes = [
        project.operation("profile", python=False, exclude="failing"),
        project.operation("profile", format="text"),
        project.cli("inventory"),
        project.cli("profile"),
    ]
    assert [outcome.code for outcome in outcomes] == [0] * 4
    assert len(outcomes[-1].findings("unreadable_object")) == 1
    assert (project.root / ".dex" / "dev" / "profile.json").exists()
    seen = project.written() + "".join(each.out + each.err for each in outcomes).encode()
    assert b"birth_date" in seen
    assert [marker for marker in MARKERS if marker.encode() in seen] == []


PEOPLE = """create table people as select i as id, i % 7 as visits, 771234560 + i // 2 as ssn,
    i % 2 as side, date '1931-07-10' + i::int % 9 as date_of_birth,
    '771-23-' || (4560 + i % 9) as memo from range(500) t(i);
    create table shops as select i as id from range(5) t(i)"""
SOURCE = "{{ source('main', 'people') }}"
RENAMED = {
    "renamed": f"select id, visits, date_of_birth as d, ssn + 0 as n from {SOURCE}",
    "keyed": f"select ssn as part_id, side as side_id from {SOURCE}",
    "inlined": "{{ config(materialized='ephemeral') }} select d + 0 as e, visits"
    " from {{ ref('renamed') }}",
    "far": "select max(e) as f, max(visits) as v, count(e) as c from {{ ref('inlined') }}"
    " group by visits",
    "shaped": f"select replace(memo, '-', '')::bigint as m from {SOURCE}",
    "unreffed": "select date_of_birth as d from main.people",
    "unread": f"select min(columns('birth')) as d from {SOURCE}",
    "turned": "{{ config(materialized='table') }}"
    f" pivot {SOURCE} on side using max(date_of_birth) group by visits",
    "stacked": f"select * from (unpivot {SOURCE} on ssn, id)",
    "later": "{{ config(materialized='incremental') }} select"
    " {{ 'date_of_birth' if is_incremental() else 'null::date' }} as d from " + SOURCE,
    "twin": "select d as t from {{ source('main', 'renamed') }} -- {{ ref('renamed') }}",
    "clean": "select id from {{ source('main', 'shops') }}",
}


@pytest.fixture(scope="module")
def renamed(tmp_path_factory):
    tables = [{"name": name} for name in ("people", "shops", "renamed")]
    files = {f"models/{name}.sql": sql for name, sql in RENAMED.items()}
    files["models/s.yml"] = {"sources": [{"name": "main", "tables": tables}]}
    project = Project(tmp_path_factory.mktemp("renamed"), files=files).load(PEOPLE)
    return project.build().build("--select", "later")


def leaks(project, *outcomes):
    assert all(each.code == 0 for each in outcomes), [each.out + each.err for each in outcomes]
    seen = project.written() + "".join(each.out + each.err for each in outcomes).encode()
    seen += b"".join(path.read_bytes() for path in project.root.glob("dex_baseline*"))
    return [marker for marker in MARKERS if marker.encode() in seen]


def shown(outcome):
    objects = outcome.objects.items()
    return {f"{n}.{c['name']}" for n, o in objects for c in o["columns"] if c["max"] is not None}


def test_no_range_of_a_renamed_column_is_shown_stored_or_logged(renamed):
    narrow = renamed.cli("profile", "--select", "far", "twin")
    whole = renamed.cli("check", "--fail-on", "never")
    rest = [renamed.cli("drift", "--accept"), renamed.cli("map", "--select", "shaped")]
    assert leaks(renamed, narrow, whole, *rest, renamed.cli("docs")) == []
    assert shown(narrow) == {"far.v", "far.c"}
    assert {"renamed.id", "keyed.side_id", "turned.visits", "clean.id"} <= shown(whole)
    assert columns(whole.objects["far"])["f"]["range_withheld"] and "far.f" in narrow.notes


def test_without_python_nothing_below_a_flag_has_a_range(renamed):
    outcome = renamed.operation("profile", python=False)
    assert leaks(renamed, outcome) == []
    assert {name.split(".")[0] for name in shown(outcome)} == {"people", "shops", "clean"}


def test_a_waiver_gives_a_range_back_until_it_is_removed(tmp_path):
    files = {
        "seeds/people.csv": "salary\n1\n2\n3\n4\n5\n",
        "models/m.sql": "select salary as s from {{ ref('people') }}",
    }
    project = Project(tmp_path, files=files).build()
    waived = {"waivers": [{"rule": "pii", "node": "people", "reason": "Invented"}]}
    assert "m.s" in shown(project.operation("profile", False, waived))
    assert "m.s" in shown(project.cli("map", settings=waived))
    project.cli("map", "--select", "people")
    assert '"max": 5' not in (tmp_path / ".dex/dev/map.json").read_text()


@pytest.mark.parametrize("sql", WRITES)
def test_both_gates_refuse_writes(dex, sql):
    with pytest.raises(QueryError):
        require_select(sql, "postgres")
    with pytest.raises(DexError):
        dex._refuse_writes(sql)


@pytest.mark.parametrize(
    ("sql", "dialect"),
    [
        *((sql, "postgres") for sql in WRITES),
        ("""select "nextval"('s')""", "postgres"),
        ("""select "setval" /* c */ ('s', 1)""", "postgres"),
        ("select 1 /* /* */ ' */; drop table t; -- '", "postgres"),
        ("select 1 -- c\r; drop table t", "postgres"),
        ("select 1 ` 2; drop table t; select 1 ` 2", "postgres"),
        ("select * from t for share", "postgres"),
        ("select '''a'b'''; drop table t; select '''c'd'''", "bigquery"),
        ("select 1 # '\n; drop table t; -- '", "bigquery"),
        ("select '\\''; drop table t; --'", "snowflake"),
        ("select 1 // '\n; drop table t; -- '", "snowflake"),
        ("select 1 ->> drop table t", "snowflake"),
        ("select 1 // 2; drop table t", "duckdb"),
        ("select 1 //* ' */ 2; drop table t; -- '", "duckdb"),
        ("select j ->> 'a' into t from u", "postgres"),
        ("select ids.nextval", "snowflake"),
        ("with c as (select 1) insert overwrite t select * from c", "spark"),
    ],
)
def test_no_quoting_hides_a_write_from_a_query_or_a_scratch_table(sql, dialect):
    start = "create table dex_scratch_1.t as (\n"
    require_scratch(
        f"{start}select 'drop', t.update from t -- it's; into\n)", "dex_scratch_1", dialect
    )
    with pytest.raises(QueryError):
        require_select(sql, dialect)
    if sql:
        with pytest.raises(QueryError):
            require_scratch(f"{start}{sql}\n)", "dex_scratch_1", dialect)


@given(name=st.text("\"';-/*\\ $a\n{}é", min_size=1), write=st.sampled_from(WRITES[:-1]))
def test_any_quoted_name_passes_the_gates_and_hides_no_write(name, write):
    dex = Macros({"dbt": {"type_string": lambda: "text"}})
    vars(dex)["_warehouse"] = dex.default__dex_traits
    sql = f"select 1 as {dex._quote(name)}"
    require_select(sql, "duckdb")
    dex._refuse_writes(sql)
    with pytest.raises(QueryError):
        require_select(f"{sql}; {write}", "duckdb")
    with pytest.raises(DexError):
        dex._refuse_writes(f"{sql}; {write}")


@pytest.mark.parametrize("python", [True, False])
def test_a_view_that_writes_meets_a_read_only_transaction(tmp_path, engine, python):
    project = Project(tmp_path, engine)
    project.sql("create sequence s; create view v as select nextval('s') as n")
    project.operation("profile", python=python)
    assert project.sql("select nextval('s')") == [(1,)]


@pytest.mark.parametrize("python", [True, False])
def test_the_last_check_stops_a_value_or_a_credential(dex, python):
    vet = (
        Workspace(None, None, None, [], [], str).vet
        if python
        else lambda d: dex._check_output(d, d)
    )
    column = {"name": "c", "family": "string", "pii": None, "min": "a", "max": None}
    with pytest.raises(DexError, match=r"a value of t\.c"):
        vet({"objects": [{"id": "t", "columns": [column]}]})
    with pytest.raises(DexError, match="password") as error:
        vet({"notes": ["postgres://me:hunter2@db/x"]})
    assert "hunter2" not in str(error.value)


@pytest.mark.postgres
def test_the_last_check_knows_the_profiles_password(tmp_path):
    project = Project(tmp_path, "postgres")
    project.profile(dev=project.output | {"password": "s3cret-word"})
    project.sql('create table t ("s3cret-word" int)')
    outcome = project.cli("inventory")
    assert outcome.code == 2
    assert "credential" in outcome.err and "s3cret" not in outcome.out + outcome.err
