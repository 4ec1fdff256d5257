"""Options, settings, waivers, formats and exit codes."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from dbt_dex.commands.profile import command
from dbt_dex.core.errors import DexError
from dbt_dex.profiler.host import Macros
from harness import REPO, Project

WAIVER = {"rule": "empty_object", "node": "main.blank", "reason": "Filled each January"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("doors") / "a folder"
    meta = {"dex": {"waivers": [{"rule": "pii", "reason": "Shared inbox"}]}}
    table = {"name": "t", "columns": [{"name": "email", "config": {"meta": meta}}]}
    files = {"models/s.yml": {"sources": [{"name": "main", "tables": [table]}]}}
    return Project(root, files=files).load(
        """create table blank (a int); create table t as select 1 as id, 'a' as email;
        create table "<b>|*x*" as select 1 as id"""
    )


def test_exit_codes_and_waivers(project):
    assert project.cli("profile", "--fail-on", "error").code == 0
    failed = project.cli("profile", "--fail-on", "warn")
    assert (failed.code, failed.json["status"]) == (1, "findings")
    waived = project.cli("profile", "--fail-on", "warn", settings={"waivers": [WAIVER]})
    assert (waived.code, waived.json["status"]) == (0, "ok")
    assert {f["waived"] for f in waived.json["findings"]} == {"Filled each January", "Shared inbox"}


@pytest.mark.parametrize("python", [True, False])
def test_a_waiver_on_no_node_is_named(project, python):
    names = ["main.blank", "MAIN.T", "wh.main.t", "main.tt", "lank"]
    waivers = [WAIVER | {"node": name} for name in names]
    outcome = project.operation("inventory", python, {"waivers": waivers}, select="t")
    assert re.findall("on `(.*?)` waives nothing", outcome.notes) == ["main.tt", "lank"]
    assert "Did you mean `main.t`?" in outcome.notes


@pytest.fixture(scope="module")
def namesakes(tmp_path_factory):
    sources = [
        {"name": name, "tables": [{"name": "customers"}, {"name": "leads"}]} for name in "ab"
    ]
    files = {"models/s.yml": {"sources": sources}, "models/customers.sql": "select 'x' as email"}
    project = Project(tmp_path_factory.mktemp("namesakes"), files=files)
    for schema in "ab":
        project.sql(f"create schema {schema}")
        for name in ("customers", "leads", "loose"):
            project.sql(f"create table {schema}.{name} as select 'x' as email")
    return project.build()


@pytest.mark.parametrize("python", [True, False])
def test_a_waiver_silences_one_node_and_a_real_column(namesakes, python):
    names = ["customers", "leads", "loose", "a.leads", "b.loose"]
    waivers = [{"rule": "pii", "node": name, "reason": name} for name in names]
    waivers.append({"rule": "pii", "node": "b.leads", "column": "emial", "reason": "Misspelt"})
    outcome = namesakes.operation("profile", python, {"waivers": waivers})
    assert {f["node"]: f["waived"] for f in outcome.findings("pii") if f["waived"]} == {
        "model.sample.customers": "customers",
        "source.sample.a.leads": "a.leads",
        "wh.b.loose": "b.loose",
    }
    assert re.findall("on `(.*?)` waives nothing", outcome.notes) == ["leads", "loose", "b.leads"]
    assert "one of: wh.a.loose, wh.b.loose" in outcome.notes
    assert "no column `emial`" in outcome.notes and "Did you mean `email`?" in outcome.notes


def test_a_crash_could_not_run_and_quotes_nothing(project, monkeypatch):
    monkeypatch.setattr(command, "_result", lambda *_: int("zq_" + "cell"))
    outcome, operation = project.cli("profile"), project.operation("profile")
    assert (outcome.code, outcome.json["status"], operation.code) == (2, "error", 1)
    for each in (outcome, operation):
        assert "unexpected ValueError at commands/profile/command.py" in each.out + each.err
        assert "zq_cell" not in each.out + each.err + str(project.written())


def test_check_needs_something_built_and_passes_options_to_its_parts(tmp_path):
    files = {
        "seeds/s.csv": "id\n1\n2\n",
        "models/m.sql": "\ufeffselect id from {{ ref('s') }} where id > 1",
    }
    project = Project(tmp_path, files=files, package=False)
    for step in ("seed", "run"):
        outcome = project.cli("check")
        assert (outcome.code, outcome.json["status"]) == (2, "error")
        assert "dbt build" in outcome.err
        project.dbt(step)
    project.profile(dev=project.output, prod=project.output)
    outcome = project.cli("check", "--min-score", 0, "-t", "prod", "--allow-production")
    assert outcome.code == 0 and outcome.data["mutate"]["models"][0]["mutants"]
    assert outcome.findings("model_not_checked") == []


def test_a_zero_is_kept_in_the_command_that_goes_on(tmp_path):
    files = {"models/m.sql": "select i from range(9) t(i) where i > 3"}
    outcome = Project(tmp_path, files=files, package=False).cli(
        "mutate", "--min-score", 0, "--budget", 0
    )
    assert '"min_score": 0' in outcome.data["cost"]["command"]


def test_dbt_finds_only_macros_and_models_in_the_package():
    settings = yaml.safe_load((REPO / "dbt_project.yml").read_text())
    defaults = {"test": "tests", "seed": "seeds", "snapshot": "snapshots", "analysis": "analyses"}
    for kind, default in (defaults | {"function": "functions", "asset": "assets"}).items():
        folders = settings.get(f"{kind}-paths") or [default]  # as dbt 2 reads an empty list
        assert not any((REPO / folder).exists() for folder in folders), kind


def test_without_a_catalog_only_a_waiver_on_a_dbt_node_can_be_stray(project):
    project.dbt("compile")
    waivers = [WAIVER, WAIVER | {"rule": "missing_contract", "node": "ordrs"}]
    outcome = project.cli("contracts", settings={"waivers": waivers})
    assert re.findall("on `(.*?)` waives nothing", outcome.notes) == ["ordrs"]


@pytest.mark.parametrize("python", [True, False])
def test_an_operation_fails_after_its_output(project, python):
    outcome = project.operation("profile", python=python, fail_on="warn", format="text")
    assert outcome.code == 1
    assert outcome.out.index("empty_object") < outcome.out.index("1 finding at or above")


@pytest.mark.parametrize("python", [True, False])
def test_a_misspelt_option_names_the_nearest(project, python):
    outcome = project.operation("profile", python=python, shemas="main")
    assert outcome.code == 1 and "Did you mean `schemas`?" in outcome.out


def test_what_needs_python_says_how_to_install_it(project):
    outcome = project.operation("profile", python=False, output="out.txt")
    assert outcome.code == 1 and "pip install ./dbt_packages/dex" in outcome.out


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--select", "blanc"], "Did you mean `blank`?"),
        (["--select", "blank,t"], "separate names with spaces"),
        (["--schemas", "mian"], "no schema `mian`"),
        (["--fail-on", "warning"], "Did you mean `warn`?"),
        (["--target", "nowhere"], "nowhere"),
    ],
)
def test_bad_input_is_exit_2_with_an_envelope(project, args, message):
    outcome = project.cli("inventory", *args)
    assert (outcome.code, outcome.json["status"]) == (2, "error")
    assert message in outcome.err and message in outcome.notes


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"dex": {"waivers": [{"rule": "pii", "node": "t"}]}}, "Add `reason`"),
        ({"dex": {"waivers": [WAIVER | {"node": "*"}]}}, "Wildcards"),
        ({"dex": {"waivers": [WAIVER | {"rule": "empty"}]}}, "Did you mean `empty_object`?"),
    ],
)
def test_bad_waivers(variables, message):
    with pytest.raises(DexError, match=re.escape(message)):
        Macros()._start("profile", {}, [variables])


@pytest.mark.parametrize("python", [True, False])
def test_a_setting_may_read_the_environment(project, python, monkeypatch):
    monkeypatch.setenv("WIDEST", "1")
    settings = {"max_columns": "{{ env_var('WIDEST') | as_number }}"}
    outcome = project.operation("inventory", python, settings)
    assert [f["node"] for f in outcome.findings("unreadable_object")] == ["source.sample.main.t"]


@pytest.mark.parametrize(
    ("settings", "apart", "message"),
    [
        ("vars: [a]", "", "`vars` must be a YAML mapping"),
        ("vars:\n\tdex: 1", "", "dbt_project.yml is not valid YAML"),
        ("", "vars: {dex: {wavers: []}}", "Did you mean `waivers`?"),
        ("", "vars: {n: 0, dex_max_entities: \"{{ var('n') }}\"}", "1 or more, not `0`"),
        ("target-path: \"{{ env_var('DEX_UNSET') }}\"", "", "'DEX_UNSET' is undefined"),
        ("target-path: '{{ out'", "", "Cannot render `{{ out`"),
        ("target-path: \"{{ var('p', 'out') | as_text }}\"", "", "dbt-dex map"),
    ],
)
def test_the_cli_reads_the_project_file_as_dbt_does(tmp_path, settings, apart, message):
    files = {"dbt_project.yml": f"name: sample\n{settings}", "vars.yml": apart}
    outcome = Project(tmp_path, files=files, package=False).cli("diagram")
    assert outcome.code == 2 and message in outcome.err


def test_markdown_keeps_names_as_text_and_output_gets_a_copy(project, tmp_path):
    outcome = project.cli("inventory", "--output", tmp_path / "o.md", format="markdown")
    assert r"| main.\<b\>\|\*x\* | table |" in outcome.out
    assert (tmp_path / "o.md").read_text() == outcome.out


def test_the_cli_needs_no_dbt_package_and_leaves_target_alone(tmp_path):
    project = Project(tmp_path, package=False).load("create table t as select 1 as id")
    assert project.cli("profile", "-s", "t", "main.t").objects["t"]["grain"] == ["id"]
    assert not (tmp_path / "target").exists()
    assert json.loads((tmp_path / ".dex/dev/profile.json").read_text())["format_version"] == 1


def test_a_project_can_override_a_warehouse_macro(tmp_path):
    portable = "{% macro duckdb__dex_traits() %}{{ return({'dialect': 'duckdb'}) }}{% endmacro %}"
    project = Project(tmp_path, files={"macros/m.sql": portable}).load(
        "create table t as select i // 9 as a_id, i % 9 as b_id from range(180) t(i)"
    )
    outcome = project.cli("profile")
    assert outcome.objects["t"]["grain"] == ["a_id", "b_id"]
    assert "by name alone" in outcome.notes


def test_a_project_can_override_a_generic_test(tmp_path):
    order = [{"macro_namespace": "dex", "search_order": ["sample", "dex"]}]
    files = {
        "dbt_project.yml": {"name": "sample", "profile": "sample", "dispatch": order},
        "macros/m.sql": "{% macro default__test_grain(model, columns, column_name) %}select 1{% endmacro %}",
        "models/m.sql": "select 1 as id",
        "models/m.yml": {
            "models": [{"name": "m", "columns": [{"name": "id", "data_tests": ["dex.grain"]}]}]
        },
    }
    assert "FAIL 1 dex_grain_m_id" in Project(tmp_path, files=files).dbt("build").out


def test_help_does_not_import_dbt():
    code = "import sys, dbt_dex.cli; sys.exit('dbt' in sys.modules or 'sqlglot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_lowest_requirements_are_the_declared_bounds():
    project = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["core"]
    lines = (REPO / "tests/lowest-requirements.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if "==" in line]
    bounds = [Requirement(each.split(",")[0].replace(">=", "==")) for each in declared]
    assert [bound for bound in bounds if bound not in pins] == []
