"""Faults from outside: each gives a clear message, and nothing stored is lost."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_dex.measure import survey
from dbt_dex.profiler.host import Macros
from dbt_dex.sql.parse import NotUnderstood, parse
from harness import REPO, Project

DEX = Macros({"dbt": {"type_string": lambda: "text"}})
TABLES = "create table a as select 1 as id; create table b as select 1 as id"


def start(project, *words, under=()):
    command = [*under, sys.executable, "-c", "import dbt_dex.cli as c; c.main()", *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*command, *project.flags], text=True, **pipes)


def test_a_table_dropped_mid_run_is_one_finding(tmp_path, engine, monkeypatch):
    project = Project(tmp_path, engine).load(TABLES)
    monkeypatch.setattr(
        survey, "progress", lambda text, *_: "main.a " in text and project.sql("drop table a")
    )
    outcome = project.cli("profile")
    assert [f["node"][-2:] for f in outcome.findings("unreadable_object")] == [".a"]
    assert outcome.objects["b"]["grain"] == ["id"]


@pytest.mark.postgres
def test_a_lost_connection_costs_one_object(tmp_path):
    project = Project(tmp_path, "postgres").load(TABLES)
    project.profile(dev=project.output | {"threads": 1})
    project.sql(
        "create view fct_cut as select pg_terminate_backend(pg_backend_pid()) as x, pg_sleep(1)::text as y"
    )
    outcome = project.cli("profile")
    assert (
        next(iter(outcome.objects)) == "fct_cut" and len(outcome.findings("unreadable_object")) == 1
    )
    assert outcome.objects["a"]["grain"] == outcome.objects["b"]["grain"] == ["id"]


@pytest.mark.postgres
def test_two_runs_at_once_keep_both_results(tmp_path):
    project = Project(tmp_path, "postgres")
    project.sql("; ".join(f"create view {v} as select pg_sleep(1)::text as x" for v in "ab"))
    project.cli("inventory")
    for run in [start(project, "map", "--select", name) for name in "ab"]:
        run.communicate()
    stored = json.loads((tmp_path / ".dex/dev/map.json").read_text())
    assert {obj["name"] for obj in stored["objects"]} == {"a", "b"}


def test_a_locked_duckdb_file(tmp_path):
    project = Project(tmp_path).load(TABLES)
    with duckdb.connect(project.output["path"]):
        run = start(project, "profile")
        _, error = run.communicate()
    assert run.returncode == 2 and "close any other program" in error and "Traceback" not in error


def test_a_disk_that_cannot_be_written(tmp_path):
    project = Project(tmp_path).load(TABLES)
    if Path("/dev/full").exists():
        assert "No space left" in project.cli("inventory", "--output", "/dev/full").err
        shutil.rmtree(tmp_path / ".dex/dev")
    project.write({".dex/dev": "in the way"})
    outcome = project.cli("map")
    assert outcome.code == 2 and "Cannot write" in outcome.err


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and setpriv")
def test_a_full_or_read_only_disk_leaves_the_whole_baseline(tmp_path):
    project = Project(tmp_path, files={"seeds/s.csv": "a\n1\n"}, package=False)
    project.dbt("compile")
    project.cli("snapshot")
    folder = tmp_path / ".dex/baseline"
    before = {path: path.read_bytes() for path in folder.iterdir()}
    project.write({"seeds/s.csv": "b\n1\n"})
    project.dbt("compile")

    def assert_refused(cause, *under):
        run = start(project, "snapshot", under=under)
        assert f": {cause}. Free some space" in run.communicate()[1] and run.returncode == 2
        assert {path: path.read_bytes() for path in folder.iterdir()} == before

    assert_refused("File too large", "prlimit", "--fsize=100000")
    folder.chmod(0o555)
    obey_modes = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override"]
    assert_refused("Permission denied", *obey_modes)
    folder.chmod(0o755)


def test_macros_of_another_version_say_so(tmp_path):
    project = Project(tmp_path)
    package = tmp_path / "dbt_packages/dex"
    package.unlink()
    shutil.copytree(REPO / "macros", package / "macros")
    shutil.copy(REPO / "dbt_project.yml", package)
    path = package / "macros/core/envelope.sql"
    path.write_text(path.read_text().replace("return('0.", "return('99."))
    assert "but the Python layer is" in project.cli("inventory").err


def test_a_bom_crlf_and_a_custom_target_path(tmp_path):
    project = Project(tmp_path, files={"models/m.sql": "select 1 as id"}, package=False)
    project.write(
        {"dbt_project.yml": "\ufeffname: sample\r\nprofile: sample\r\ntarget-path: out\r\n"}
    )
    project.dbt("compile")
    manifest = tmp_path / "out/manifest.json"
    manifest.write_bytes(b"\xef\xbb\xbf" + manifest.read_bytes() + b"\r\n")
    assert '"id"' in project.cli("lineage", "--select", "M").data["dbml"]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select " + "1 + " * 600_000 + "1", "longer than"),
        ("select " + "(" * 5000 + "1" + ")" * 5000, "too deeply"),
    ],
    ids=["size", "nesting"],
)
def test_sql_past_the_limits_is_refused(sql, message):
    with pytest.raises(NotUnderstood, match=message):
        parse(sql, "duckdb")


def test_a_manifest_past_the_limit_is_refused_unread(tmp_path):
    project = Project(tmp_path, files={"target/manifest.json": ""}, package=False)
    os.truncate(tmp_path / "target/manifest.json", 2**30 + 1)
    outcome = project.cli("lineage")
    assert outcome.code == 2 and "larger than 1 GiB" in outcome.err


def test_an_object_too_wide_is_one_finding(tmp_path):
    wide = ", ".join(f"c{n} int" for n in range(10_001))
    project = Project(tmp_path).load(f"{TABLES}; create table wide ({wide})")
    outcome = project.cli("map", "--verify")
    [finding] = outcome.json["findings"]
    assert finding["rule"] == "unreadable_object" and "10,001 columns" in finding["message"]
    assert outcome.objects["a"]["grain"] == ["id"]

    project.sql("drop table wide")
    project.cli("drift", "--accept")
    project.sql("alter table a add column more int")
    outcome = project.cli("drift", settings={"max_columns": 1})
    assert [f["rule"] for f in outcome.json["findings"]] == ["unreadable_object"]


@given(
    name=st.text(
        st.characters(codec="utf-8", min_codepoint=1) | st.sampled_from("\"'\\{}"), min_size=1
    )
)
def test_a_quoted_name_reaches_the_engine_unchanged(name):
    quoted = DEX._quote(name, DEX.default__dex_traits())
    assert duckdb.sql(f"select 1 as {quoted}").columns == [name]
