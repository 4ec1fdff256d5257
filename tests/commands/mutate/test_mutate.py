import json
import os
import signal
import subprocess
import sys
import time

import pytest

from dbt_dex.backends.dbt_core.scratch import is_abandoned, scratch_name
from harness import Project

HOOK = "create table main.hook_ran as select 1 as a"
FILES = {
    "models/base.sql": "select i as id, i % 3 as kind from generate_series(1, 30) t(i)",
    "models/kept.sql": "select id, coalesce(nullif(kind, 0), 9) as kind from {{ ref('base') }} where id > 10",
    "models/reader.sql": "select count(*) as n from {{ ref('kept') }}",
    "models/last.sql": "select n from {{ ref('reader') }}",
    "dbt_packages/other/dbt_project.yml": {"name": "other"},
    "dbt_packages/other/models/packaged.sql": "select coalesce(null, 1) as one",
    "dbt_packages/other/tests/has_one.sql": "select 1 as x from {{ ref('packaged') }} where one is null",
    "tests/still_twenty.sql": "select n from {{ ref('last') }} where n <> 20",
    "models/refused.sql": "select cast(case when id > 0 then '1' else 'zq' || id end as int) as n"
    " from {{ ref('base') }}",
    "models/clock.sql": "select random() as r from {{ ref('base') }} where id < 5",
    "models/runaway.sql": "with recursive r(n) as (select 1 union all select n % 5 + 1 from r where n <> 4)"
    " select count(*) as n from r",
    "models/probed.sql": "select id from {{ ref('base') }} where id <= 20",
    "tests/has_twenty.sql": "{% set q = 'select count(*) from ' ~ ref('probed') %}"
    "select 1 as x where {{ run_query(q)[0][0] if execute else 0 }} <> 20",
    "models/schema.yml": """
models:
  - name: kept
    columns:
      - name: kind
        data_tests:
          - not_null: {name: warns, config: {severity: warn, store_failures: true}}
          - unique: {name: fails_anyway, config: {store_failures: true}}
      - name: id
        data_tests:
          - accepted_values:
              name: few_low
              arguments: {values: [0], quote: false}
              config: {where: id <= 10, error_if: ">5", warn_if: ">5", store_failures: true}
  - name: reader
    columns:
      - {name: n, data_tests: [{accepted_values: {name: twenty, arguments: {values: [20]}}}]}
""",
}


def verdicts(outcome):
    fields = ("status", "killed_by", "warned_by", "killed_downstream_by", "equivalence")
    return {
        (model["node"].split(".", 2)[2], mutant["description"], mutant["id"]): [
            mutant[f] for f in fields
        ]
        for model in outcome.data["models"]
        for mutant in model["mutants"]
    }


def state(project):
    """The catalog, every table's contents, and the project's files."""
    schemas = project.sql("select schema_name from information_schema.schemata order by 1")
    tables = project.sql(
        "select table_schema, table_name from information_schema.tables where table_schema like 'main%'"
    )
    contents = {
        t: sorted(map(repr, project.sql(f'select * from "{t[0]}"."{t[1]}"')))
        for t in tables
        if t[1] != "clock"
    }
    files = [p for name in ("models", "tests", "target") for p in (project.root / name).rglob("*")]
    user = [s for s in schemas if not s[0].startswith("pg_t")]
    return user, contents, {path: path.read_bytes() for path in files if path.is_file()}


@pytest.fixture(scope="module")
def project(engine, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mutate"), engine, FILES, package=False)
    project.dbt("run")
    project.dbt("test")
    settings = {"name": "sample", "profile": "sample", "on-run-start": HOOK}
    settings |= {"vars": {"dex": {"mutant_timeout": 1.5}}}
    project.write({"dbt_project.yml": settings | {"models": {"+post-hook": HOOK}}})
    project.write({"models/py.py": "def model(dbt, s):\n  return s"})
    return project


@pytest.fixture(scope="module")
def result(project):
    before = state(project)
    outcome = project.cli("mutate", "--downstream")
    assert state(project) == before
    return outcome


def of(outcome, model, words):
    [found] = [
        v for (name, text, _), v in verdicts(outcome).items() if name == model and words in text
    ]
    return found


def test_verdicts(result):
    def names(tests):
        return [test.split(".")[2] for test in tests]

    status, killed_by, *_ = of(result, "kept", "`id > 10` is missing")
    assert (status, names(killed_by)) == ("killed", ["few_low"])
    status, _, _, downstream, equivalence = of(result, "kept", "includes its boundary")
    assert (status, equivalence) == ("survived", "distinguishable")
    assert names(downstream) == ["still_twenty", "twenty"]
    status, _, warned_by, *_ = of(result, "kept", "no fallback")
    assert (status, names(warned_by)) == ("survived", ["warns"])
    assert "fails_anyway" in result.notes
    assert of(result, "packaged", "no fallback")[1] == ["test.other.has_one"]

    assert of(result, "refused", "missing from its CASE")[0] == "rejected"
    assert of(result, "refused", "boundary")[-1] == "same_on_this_data"
    assert of(result, "runaway", "`n <> 4` is missing")[0] == "timeout"
    assert of(result, "clock", "boundary")[-1] is None and "different rows" in result.notes
    assert of(result, "probed", "boundary")[0] == "killed" and "while it compiles" in result.notes
    assert [f["node"] for f in result.findings("model_not_mutated")] == ["model.sample.py"]
    assert result.data["models"][0]["score"] == 0


@pytest.mark.slow
def test_the_build_engine_agrees_and_changes_nothing(project, result, monkeypatch):
    before = state(project)
    monkeypatch.setenv("DBT_EXCLUDE_RESOURCE_TYPES", "test")
    outcome = project.cli("mutate", "--downstream", "--engine", "build")
    assert verdicts(outcome) == verdicts(result)
    assert state(project) == before
    assert b"zq1" not in project.written()


def test_shards_caps_scores_and_the_report(project, result, tmp_path):
    options = ["-s", "kept", "--min-score", "0.9", "--report", tmp_path / "r.json"]
    shards = [project.cli("mutate", *options, "--shard", f"{k}/2") for k in (1, 2)]
    ids = [key for shard in shards for key in verdicts(shard)]
    assert sorted(ids) == sorted(key for key in verdicts(result) if key[0] == "kept")
    assert shards[0].code == 1 and shards[0].findings("low_mutation_score")
    [file] = json.loads((tmp_path / "r.json").read_text())["files"].values()
    assert [m["id"] for m in file["mutants"]] == [key[2] for key in verdicts(shards[1])]

    capped = project.cli("mutate", "-s", "kept", "--max-mutants", 3)
    assert len({m["operator"] for m in capped.data["models"][0]["mutants"]}) == 3
    assert "left out 2 mutants" in capped.notes


def test_shards_add_up_in_the_stored_result(project, result):
    def stored():
        kept = json.loads(path.read_text())["nodes"]["model.sample.kept"]["record"]
        return [(m["id"], m["status"]) for m in kept["mutants"]], kept["score"], kept["left_out"]

    path = project.root / ".dex" / "dev" / "results" / "mutate.json"
    project.cli("mutate", "-s", "kept")
    whole = stored()
    project.cli("mutate", "-s", "kept", "--shard", "2/2")
    assert stored() == whole

    project.write({"models/kept.sql": FILES["models/kept.sql"] + " -- edited"})
    project.cli("mutate", "-s", "kept", "--shard", "2/2")
    assert (stored()[0], stored()[2]) == (whole[0][2:], 2)
    project.cli("mutate", "-s", "kept", "--shard", "1/2")
    project.write({"models/kept.sql": FILES["models/kept.sql"]})
    assert stored() == whole


def test_a_live_scratch_schema_is_not_swept(monkeypatch):
    name = scratch_name()
    with monkeypatch.context() as later:
        later.setattr(time, "time", lambda: 9e9)
        assert not is_abandoned(name)

    container = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if subprocess.run(" ".join([*container, "true"]), shell=True).returncode:
        pytest.skip("no process namespaces here")
    code = (
        f"from dbt_dex.backends.dbt_core.scratch import is_abandoned; print(is_abandoned({name!r}))"
    )
    assert subprocess.check_output([*container, sys.executable, "-c", code], text=True) == "False\n"


def test_a_child_dbt_ends_with_a_killed_parent(tmp_path):
    spin = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    files = {
        "macros/m.sql": f"{{% macro spin() %}}{{{{ print('spinning') }}}}{spin}{{% endmacro %}}"
    }
    project = Project(tmp_path, files=files, package=False)
    code = """
import sys, dbt_dex.core.child as c
with c.started(c.DBT, *sys.argv[1:]) as child:
    print(any("spinning" in line for line in child.stdout) and child.pid, flush=True)
"""
    command = [sys.executable, "-c", code, "run-operation", "spin", *project.flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        parent.kill()
        try:
            parent.communicate(timeout=60)  # the child shares stderr, which closes when it ends
        except subprocess.TimeoutExpired:
            os.kill(child, signal.SIGKILL)
            raise


def test_state_selects_what_was_edited(project):
    project.write({"models/reader.sql": FILES["models/reader.sql"] + " -- edited"})
    outcome = project.cli(
        "mutate", "-s", "state:modified.body+", "--state", project.root / "target"
    )
    project.write({"models/reader.sql": FILES["models/reader.sql"]})
    names = {model["node"].split(".")[2] for model in outcome.data["models"]}
    assert names == {"reader", "last", "py"}


@pytest.mark.parametrize(
    ("stop", "options", "cue"),
    [
        (signal.SIGINT, ["-s", "runaway"], "mutant 1 of"),
        (signal.SIGKILL, ["-s", "kept"], "mutant 1 of"),
        (signal.SIGTERM, ["-s", "kept", "--engine", "build"], "dbt build of"),
    ],
)
def test_an_interrupted_run_leaves_nothing_behind(project, stop, options, cue):
    before = state(project)
    command = [sys.executable, "-c", "import dbt_dex.cli as c; c.main()", "mutate", *project.flags]
    options = [*options, "--fresh"]
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as process:
        assert any(cue in line for line in process.stderr)
        process.send_signal(stop)
    if stop == signal.SIGKILL:
        assert state(project) != before
        assert "Swept" in project.cli("mutate", "-s", "clock", "--fresh").notes
    assert state(project) == before


def test_production_and_metered_targets_are_not_touched(project):
    project.profile(dev=project.output, prod=project.output)
    assert "allow_production" in project.cli("mutate", "--target", "prod").err
    with project.statements() as statements:
        outcome = project.cli("mutate", "-s", "kept", settings={"metered": True})
    assert len(statements) == 1 and outcome.data["cost"]["left_out"] == ["model.sample.kept"]


@pytest.fixture(scope="module")
def on_the_shop(shop):
    return shop.cli("mutate")


@pytest.mark.slow
def test_both_engines_agree_on_the_shop(shop, on_the_shop):
    assert verdicts(shop.operation("mutate", engine="build")) == verdicts(on_the_shop)
    killers = {
        test.split(".")[0] for verdict in verdicts(on_the_shop).values() for test in verdict[1]
    }
    assert killers == {"test", "unit_test", "contract"}
    assert on_the_shop.data["counts"]["rejected"] == 0


@pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
@pytest.mark.slow
def test_plain_dbt_build_confirms_the_verdicts(on_the_shop, tmp_path):
    project = Project.shop(tmp_path)
    for model, words, old, new in [
        ("orders", "`totals.subtotal >= 30` excludes", ">= 30", "> 30"),
        ("orders", "no fallback", "coalesce(payments.amount_paid, 0)", "payments.amount_paid"),
        ("orders", "adds instead", "subtotal - orders", "subtotal + orders"),
        ("customers.v2", "`history.order_count > 1` includes", "> 1", ">= 1"),
    ]:
        path = tmp_path / "models" / "marts" / f"{model.replace('.', '_')}.sql"
        text = path.read_text()
        path.write_text(text.replace(old, new))
        failed = project.dbt("build", "--select", model).code
        assert of(on_the_shop, model, words)[0] == ("killed" if failed else "survived")
        path.write_text(text)
        project.dbt("run", "--select", model)
