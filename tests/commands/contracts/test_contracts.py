import subprocess
import sys

import pytest

from dbt_dex.project.manifest import Node
from dbt_dex.rules.contracts.unenforced_constraint import why_unenforced
from harness import Project

SELECT = "select 1 as id, 'a' as label, cast(2 as decimal(10, 2)) as amount"
TYPES = {"id": "int4", "label": "string", "amount": "numeric(10,2)"}


def contract(name, types, materialized="table", **rest):
    columns = [{"name": column, "data_type": kind} for column, kind in types.items()]
    config = {"contract": {"enforced": True}, "materialized": materialized}
    return {"name": name, "config": config, "columns": columns, **rest}


def exposure(name, owner, columns):
    return {
        "name": name,
        "type": "dashboard",
        "owner": {"name": owner},
        "depends_on": ["ref('loose')"],
        "config": {"meta": {"columns": columns}},
    }


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    reconciles = {"reconciles": {"arguments": {"column": "amount"}}}
    models = [
        contract("kept", TYPES, data_tests=[reconciles]),
        contract("broken", {"id": "date", "gone": "int", "amount": "decimal(12,4)"}),
        contract("stg_view", TYPES, "view", constraints=[{"type": "unique", "columns": ["id"]}]),
        contract("computed", {"root": "double"}),
        contract("opaque", {"id": "int"}),
        {"name": "loose", "access": "public", "columns": [{"name": "ID"}, {"name": "ghost"}]},
    ]
    exposures = [
        exposure("board", "Ann", ["loose.id", "label"]),
        exposure("stray", "", ["loose.lost", "kept.id"]),
    ]
    files = {f"models/{name}.sql": SELECT for name in ("kept", "broken", "stg_view", "loose")}
    files |= {
        "models/computed.sql": "select sqrt(2) as root",
        "models/opaque.sql": "select * from range(3) t",
        "models/schema.yml": {"version": 2, "models": models, "exposures": exposures},
        "macros/r.sql": "{% test reconciles(model, column) %}select 1 limit 0{% endtest %}",
        "tests/totals.sql": "select 1 as bad from {{ ref('stg_view') }} a"
        " join {{ ref('broken') }} b on a.amount <> b.id",
    }
    project = Project(tmp_path_factory.mktemp("contracts"), files=files)
    assert project.dbt("compile").code == 0
    return project


@pytest.fixture(scope="module")
def outcome(project):
    return project.cli("contracts")


EXPECTED = {
    "contract_column_missing": {("broken", "gone", "error")},
    "contract_column_extra": {("broken", "label", "error")},
    "contract_type_mismatch": {("broken", "id", "error"), ("broken", "amount", "warn")},
    "columns_not_checked": {("opaque", None, "info")},
    "missing_contract": {("loose", None, "warn")},
    "misplaced_contract": {("stg_view", None, "warn")},
    "unenforced_constraint": {("stg_view", None, "warn")},
    "unreconciled_measure": {("broken", "amount", "warn"), ("computed", "root", "warn")},
    "undescribed_public_model": {("loose", None, "warn")},
    "documented_column_missing": {("loose", "ghost", "warn")},
    "unowned_exposure": {("stray", None, "warn")},
    "exposure_column_missing": {("stray", "lost", "error"), ("stray", "id", "error")},
}


@pytest.mark.parametrize("rule", EXPECTED)
def test_each_rule_finds_its_case_and_no_other(outcome, rule):
    found = {(f["node"].split(".")[-1], f["column"], f["severity"]) for f in outcome.findings(rule)}
    assert found == EXPECTED[rule]


def test_promised_stands_beside_produced(outcome):
    models = {model["name"]: model["columns"] for model in outcome.data["models"]}
    assert [(c["promised"], c["produced"], c["status"]) for c in models["kept"]] == [
        ("int4", "int", "match"),
        ("string", "text", "match"),
        ("numeric(10,2)", "decimal(10,2)", "match"),
    ]
    assert "computed.root" in outcome.notes
    assert outcome.code == 1


def test_the_catalog_gives_a_type_that_is_not_exact(project):
    columns = '{"root": {"name": "root", "type": "DATE", "index": 1}}'
    catalog = f'{{"nodes": {{"model.sample.computed": {{"columns": {columns}}}}}}}'
    project.write({"target/catalog.json": catalog})
    outcome = project.cli("contracts", "--select", "computed")
    project.write({"target/catalog.json": None})
    assert [f["exact"] for f in outcome.findings("contract_type_mismatch")] == [False]


def test_selection_takes_a_models_exposures(project):
    assert project.cli("contracts", "--select", "kept").json["findings"] == []
    assert project.cli("contracts", "--select", "loose").findings("exposure_column_missing")
    assert "promised" in project.cli("contracts", format="text").out


@pytest.mark.parametrize(
    ("adapter", "kind", "enforced"),
    [("snowflake", "unique", False), ("snowflake", "not_null", True), ("postgres", "check", True)],
)
def test_constraints_depend_on_the_adapter(adapter, kind, enforced):
    node = Node("m", "model", "m", "p", "m.sql", contract("m", {})["config"], [], {})
    assert (why_unenforced(node, kind, adapter) is None) == enforced


@pytest.mark.parametrize("command", ["contracts", "lineage"])
def test_the_cli_does_not_import_dbt(project, command):
    script = (
        "import sys; sys.modules['dbt'] = None; from dbt_dex import cli; cli.group()(sys.argv[1:])"
    )
    words = [sys.executable, "-c", script, command, "--fail-on", "never", *project.flags]
    process = subprocess.run(words, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_the_operation_agrees_and_so_does_dbt(project, outcome):
    assert (
        project.operation("contracts", fail_on="never").json["findings"] == outcome.json["findings"]
    )
    assert project.dbt("run", "--select", "kept").code == 0
    assert project.dbt("run", "--select", "broken").code == 1
    project.dbt("compile")
