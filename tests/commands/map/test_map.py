"""Ranking, the stored map, the budget and drift."""

import json
import signal
import subprocess
import sys

import pytest

from harness import Project

TABLES = """
create table users as select i as id, i % 2 as k from range(100) t(i);
create table fct_events as select i as id, i % 100 as user_id from range(1000) t(i);
create table tmp_backup as select i as id, i % 2 as k from range(5000) t(i);
"""
TOP_ONE = {"top_objects": 1, "profile_all_up_to": 1}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path).load(TABLES)


def stored(project, target="dev"):
    return json.loads((project.root / ".dex" / target / "map.json").read_text())


def test_ranking(project):
    ranked = project.operation("inventory", python=False).objects
    assert list(ranked) == ["fct_events", "users", "tmp_backup"]
    hinted = project.cli("inventory", settings={"ranking_hints": "backup"}).objects
    assert next(iter(hinted)) == "tmp_backup"
    project.cli("map")
    assert ranked["users"]["score"] < project.cli("inventory").objects["users"]["score"] <= 1


def test_a_remap_keeps_what_it_does_not_measure(project):
    summary = project.cli("map", settings=TOP_ONE).data["summary"]
    assert (summary["profiled"], summary["skipped"]) == (1, {"top_objects": 2})
    project.cli("map", "--full", settings=TOP_ONE)
    old = stored(project) | {"created_at": "2020"}
    for obj in old["objects"]:
        obj["profiled_at"] = "2020"
    (project.root / ".dex/dev/map.json").write_text(json.dumps(old))

    project.sql("drop table tmp_backup; create schema o; create table o.t as select 1 as id")
    again = project.cli("map", settings=TOP_ONE)
    kept = {name: obj["profiled_at"] == "2020" for name, obj in again.objects.items()}
    assert kept == {"fct_events": False, "users": True}
    assert (again.data["created_at"], len(again.data["joins"])) == ("2020", 1)

    project.cli("map", "--schemas", "o")
    project.cli("map", "--select", "users")
    project.profile(dev=project.output, ci=project.output)
    project.cli("map", "--select", "users", "--target", "ci")
    assert {obj["name"] for obj in stored(project)["objects"]} == {"fct_events", "users", "t"}
    assert (len(stored(project)["joins"]), len(stored(project, "ci")["objects"])) == (1, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format_version": 1, "obj', "damaged: it is not JSON at line 1"),
        ("[]", "damaged: it is not JSON with a numeric `format_version`"),
        ('{"format_version": 1, "objects": [{}]}', "damaged: `created_at` is missing"),
        ('{"format_version": 99}', "newer dbt-dex"),
    ],
)
def test_an_unreadable_map_is_not_overwritten(project, content, message):
    project.write({".dex/dev/map.json": content})
    outcome = project.cli("map")
    assert outcome.code == 2 and message in outcome.err
    assert (project.root / ".dex/dev/map.json").read_text() == content


def test_a_run_killed_while_writing_leaves_the_earlier_map(project):
    project.cli("map")
    before = stored(project)
    project.sql("drop table users")
    code = "import os, dbt_dex.cli as c; os.fsync = lambda _: os.kill(os.getpid(), 9); c.main()"
    killed = subprocess.run([sys.executable, "-c", code, "map", *project.flags])
    assert killed.returncode == -signal.SIGKILL
    assert stored(project) == before


@pytest.mark.parametrize(
    ("command", "python", "options"),
    [("profile", False, {}), ("map", True, {"verify": True}), ("drift", True, {"accept": True})],
)
def test_metered_means_no_scan_without_a_budget(project, command, python, options):
    def run(**more):
        return project.operation(command, python, {"metered": True}, **options, **more)

    with project.statements() as statements:
        cost = run().data["cost"]
    reads = [sql for sql in statements if "select" in sql and "duckdb_constraints" not in sql]
    assert ["duckdb_columns" in sql for sql in reads] == [True]
    assert (cost["unit"], cost["spent"]) == ("cells", 0)
    assert f'"budget": {cost["estimate"]}' in cost["command"]
    assert run(budget=6000).data["cost"]["left_out"][:2] == ["wh.main.users", "wh.main.tmp_backup"]
    assert run(budget=cost["estimate"]).data["cost"]["left_out"] == []


def test_drift(tmp_path, engine):
    table = {"name": "pairs", "columns": [{"name": "a", "data_tests": ["unique"]}]}
    files = {"models/s.yml": {"sources": [{"name": "main", "tables": [table]}]}}
    project = Project(tmp_path, engine, files).load(
        TABLES + "create table pairs as select i % 2 as a, 1 as b, 2 as c from range(4) t(i);"
        "create table gone as select 1 as id"
    )
    assert "--accept" in project.cli("drift").err
    project.cli("drift", "--accept")
    baseline = (tmp_path / "dex_baseline.dev.json").read_bytes()
    assert [f["rule"] for f in project.cli("drift").json["findings"]] == ["declared_grain_broken"]

    project.sql(
        """insert into users values (1, 1); insert into fct_events values (5000, 777);
        delete from tmp_backup where id > 9; drop table gone; create table fresh as select 1 as id;
        alter table pairs drop column b; alter table pairs alter column c type text;
        insert into pairs select * from pairs; insert into pairs select * from pairs;
        alter table users add column email text"""
    )
    project.cli("map")
    outcome = project.cli("drift")
    assert outcome.code == 1
    assert {
        (f["rule"], f["node"].split(".")[-1], f["column"]) for f in outcome.json["findings"]
    } == {
        ("key_lapsed", "users", "id"),
        ("column_added", "users", "email"),
        ("new_pii", "users", "email"),
        ("new_orphans", "fct_events", "user_id"),
        ("row_count_collapsed", "tmp_backup", None),
        ("object_dropped", "gone", None),
        ("object_added", "fresh", None),
        ("column_dropped", "pairs", "b"),
        ("column_retyped", "pairs", "c"),
        ("row_count_spiked", "pairs", None),
        ("declared_grain_broken", "pairs", "a"),
    }
    lapse = outcome.findings("key_lapsed")[0]["message"]
    assert "all 100 rows" in lapse and "100 distinct values in 101 rows" in lapse
    assert (tmp_path / "dex_baseline.dev.json").read_bytes() == baseline

    project.cli("drift", "--accept", "--select", "gone", "tmp_backup")
    later = project.cli("drift")
    assert later.findings("key_lapsed") and not later.findings("object_dropped")


def test_a_python_command_without_python_says_how_to_install_it(project):
    assert "pip install ./dbt_packages/dex" in project.operation("map", python=False).out


def test_a_narrowed_run_keeps_the_measurements_outside_it(project):
    project.cli("map", "--verify")
    project.sql("delete from users where id = 5")
    project.cli("map", "--select", "users")
    assert stored(project)["joins"][0]["orphan_count"] == 0
    whole = project.cli("map")
    assert whole.data["joins"][0]["orphan_count"] is None
    assert "dropped: wh.main.fct_events" in whole.notes


def test_accepting_on_a_budget_keeps_the_joins_that_it_could_not_measure(project):
    project.sql("delete from users where id = 5")
    project.cli("drift", "--accept")
    project.cli("drift", "--accept", "--select", "fct_events", "--budget", 6000)
    assert project.cli("drift").json["findings"] == []
    assert "by columns and types only" in project.cli("drift", "--budget", 0).notes


def test_the_text_of_a_small_map_lists_grains_and_joins(project):
    lines = [
        line.split() for line in project.cli("map", "--verify", format="text").out.splitlines()
    ]
    assert ["users", "id"] in lines
    assert ["fct_events", "(user_id)", "users", "(id)", "inferred", "0%"] in lines
