"""`plan` calls safe only what its allow-list holds, and selects by state as dbt does."""

import json
import os
import shutil
from copy import deepcopy
from unittest import mock

import pytest
from dbt.artifacts.schemas.manifest import WritableManifest
from test_plan import by_case

from dbt_dex.changes.allowed import DEFAULTS, reason_allowed
from dbt_dex.changes.edits import Edits
from dbt_dex.changes.impact import Impact
from dbt_dex.changes.templates import essence
from dbt_dex.commands.plan.command import risks
from dbt_dex.core.run import Run
from dbt_dex.core.settings import Settings
from dbt_dex.project import manifest as records
from dbt_dex.project.state import select_state
from dbt_dex.project.variables import Variables
from harness import REPO, Project

CASES = [
    case
    for name in ("plan_cases_2.json", "plan_cases_3.json")
    for case in json.loads((REPO / "tests/commands/plan" / name).read_text())
]


def test_the_recorded_cases_with_variables_and_hooks(tmp_path):
    project = Project(tmp_path, name="cases", package=False)
    for side, command in (("before", "snapshot"), ("after", "plan")):
        settings = [case.get(f"project_{side}", {}).get("vars", {}) for case in CASES]
        variables = {k: v for each in settings for k, v in each.items()}
        project.write({k: v for case in CASES for k, v in case[side].items()})
        project.write({"dbt_project.yml": {"name": "cases", "profile": "cases", "vars": variables}})
        environment = {k: v for case in CASES for k, v in case.get(f"env_{side}", {}).items()}
        with mock.patch.dict(os.environ, environment):
            assert project.dbt("compile").code == 0
            outcome = project.cli(command)
    verdicts = by_case(outcome, [case["name"] for case in CASES])
    wrong = {
        case["name"]: [f["message"] for f in outcome.json["findings"] if case["name"] in f["node"]]
        for case in CASES
        if (verdicts[case["name"]] == "safe") != (case["truth"] == "harmless")
    }
    assert wrong == {}
    fails = {case["name"] for case in CASES if case["truth"] == "build_fails"}
    assert {name for name, verdict in verdicts.items() if verdict == "breaking"} <= fails
    [dropped] = [f for f in outcome.findings("stored_schema_change") if "var_drops" in f["node"]]
    assert "`var_drops_column_v`" in dropped["message"]


YAML = """
sources: [{name: raw, schema: main, tables: [{name: events}]}]
groups: [{name: finance, owner: {name: Ann}}]
exposures: [{name: board, type: dashboard, owner: {name: Ann}, depends_on: ["ref('stg')"]}]
unit_tests:
  - {name: sums, model: mart, given: [{input: ref('stg'), rows: []}], expect: {rows: []}}
models:
  - name: stg
    config: {persist_docs: {relation: true}}
    description: Staged
    columns: [{name: id, data_tests: [unique]}]
  - name: fixed
    config: {contract: {enforced: true}}
    columns: [{name: id, data_type: integer}]
"""
FILES = {
    "models/all.yml": YAML,
    "models/stg.sql": "select id, amount {{ '/ 100' if var('cents', false) }} as amount"
    " from {{ source('raw', 'events') }}",
    "models/mart.sql": "select sum(amount) as total from {{ ref('stg') }}",
    "models/other.sql": "select avg(amount) as mean from {{ ref('stg') }}",
    "models/fixed.sql": "select 1 as id",
    "models/called.sql": "select {{ outer_one() }} as id",
    "models/below.sql": "select id from {{ ref('called') }}",
    "models/named.sql": "select 1 as id",
    "models/tagged.sql": "select 1 as id",
    "models/which.sql": "select 1 as id {{ ', 2 as more' if flags.WHICH == 'build' }}",
    "macros/outer.sql": "{% macro outer_one() %}{{ inner_one() }}{% endmacro %}",
    "macros/inner.sql": "{% macro inner_one() %}1{% endmacro %}",
    "seeds/codes.csv": "id\n1\n",
    "analyses/look.sql": "select 1 as id",
    "tests/none.sql": "select 1 as id where false",
    "snapshots/history.sql": "{% snapshot history %}{{ config(unique_key='id', strategy='check',"
    " check_cols='all') }} select id from {{ ref('fixed') }}{% endsnapshot %}",
    "dbt_project.yml": {"name": "cases", "profile": "cases", "on-run-end": "select 1"},
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("allow"), files=FILES, name="cases", package=False)
    project.sql("create table events as select 1 as id, 250 as amount")
    project.build("--exclude", "sums")
    assert project.cli("snapshot").code == 0
    shutil.copytree(project.root / "target", project.root / "prod")
    return project


def test_a_build_against_a_compile_and_one_finding_for_a_var(built):
    built.dbt("compile")
    for state in ([], ["--state", "prod"]):
        assert built.cli("plan", *state).data == {
            "verdict": "safe",
            "subgraph": [],
            "missed": [],
            "reached": {},
        }
    built.dbt("compile", "--vars", "{cents: true}")
    for state in ([], ["--state", "prod"]):
        outcome = built.cli("plan", *state)
        [finding] = outcome.json["findings"]
        assert "the var `cents`" in finding["message"]
        assert outcome.data["subgraph"] == []
        assert {n["node"][12:] for n in outcome.data["missed"]} == {"stg", "mart", "other"}


def test_snapshot_never_writes_over_the_manifest_of_a_dbt_run(built):
    kept = (built.root / "prod/manifest.json").read_bytes()
    built.dbt("compile")
    assert "did not write" in built.cli("snapshot", "--state", "prod").err
    with mock.patch.dict(os.environ, DBT_STATE=str(built.root / "prod")):
        assert built.cli("snapshot").data["state"].endswith("baseline")
    assert (built.root / "prod/manifest.json").read_bytes() == kept


def test_state_selectors_agree_with_dbt(built, tmp_path):
    root = shutil.copytree(built.root, tmp_path / "copy", ignore=shutil.ignore_patterns("target"))
    project = Project(root, files=FILES, name="cases", package=False)
    edited = YAML.replace("Staged", "Raw").replace("integer", "bigint").replace("Ann", "Bo")
    project.write(
        {
            "models/all.yml": edited.replace("{name: events}", "{name: events, identifier: e}"),
            "models/new.sql": "select 1 as id",
            "models/named.sql": "{{ config(alias='renamed') }} select 1 as id",
            "models/tagged.sql": "{{ config(tags=['a']) }} select 1 as id",
            "models/which.sql": "{{ config(materialized='table') }} select 1 as id",
            "macros/inner.sql": "{% macro inner_one() %}2{% endmacro %}",
            "seeds/codes.csv": "id\n2\n",
        }
    )
    project.dbt("compile")
    before, after = (
        records.Project(json.loads((root / name / "manifest.json").read_text()))
        for name in ("prod", "target")
    )

    def listed(selector, *more):
        words = ["--state", str(root / "prod"), "--indirect-selection", "empty", "--no-write-json"]
        project.dbt("ls", "-s", selector, *words, "--output", "json", *more)
        return {json.loads(line)["unique_id"] for line in project.last.result}

    parts = ("body", "configs", "persisted_descriptions", "relation", "macros", "contract")
    for name in ("new", "old", "modified", "unmodified", *(f"modified.{p}" for p in parts)):
        ours = {k for k in select_state(name, before, after) if not k.startswith(("ana", "oper"))}
        assert ours == listed(f"state:{name}") != set(), name
    plan = project.cli("plan", "--state", "prod").data
    kinds = ["--resource-type", "model", "seed", "snapshot"]
    assert {each["node"] for each in plan["subgraph"]} == listed("state:modified+", *kinds)
    drawn = project.cli("lineage", "-s", "state:modified.macros+", "--state", "prod").data
    assert {edge["target"] for edge in drawn["edges"]} == {"model.cases.below"}
    assert "needs `--state`" in project.cli("contracts", "-s", "state:new").err
    assert "Use one of" in project.cli("contracts", "-s", "state:x", "--state", "prod").err


NESTED = ("config", "columns", "depends_on")


def entries(manifest):
    """Each type of entry in dbt's schema, its place in the manifest, and its fields."""
    for section, schema in WritableManifest.json_schema()["properties"].items():
        options = schema.get("additionalProperties")
        for option in options.get("anyOf", [options]) if isinstance(options, dict) else []:
            fields = option["properties"]
            kind = fields["resource_type"].get("const") or section.removesuffix("s")
            generic = "test_metadata" in fields
            alike = (
                key
                for key, raw in manifest[section].items()
                if key.startswith(f"{kind}.cases.") and ("test_metadata" in raw) == generic
            )
            if not (key := next(alike, None)):  # the project has none, so make a bare one
                key = f"{kind}.cases.bare"
                manifest[section][key] = {"unique_id": key, "resource_type": kind, "config": {}}
                manifest[section][key] |= {"name": "bare", "package_name": "cases"}
                manifest[section][key] |= {"original_file_path": "bare.yml"}
            paths = [(name,) for name in (*fields, "unheard_of") if name not in NESTED]
            settings = fields.get("config", {}).get("properties", {})
            paths += [("config", name) for name in (*settings, "unheard_of")]
            edges = fields.get("depends_on", {}).get("properties", {})
            paths += [("depends_on", name) for name in (*edges, "unheard_of")]
            if "columns" in fields:
                column = fields["columns"]["additionalProperties"]["properties"]
                paths += [("columns", "id", name) for name in (*column, "unheard_of")]
            yield section, key, kind, paths


def changed(value):
    if isinstance(value, dict):
        return {**value, "unheard_of": "x"}
    if isinstance(value, bool | int):
        return not value if isinstance(value, bool) else value + 1
    return [*value, "x"] if isinstance(value, list) else f"{value or ''}x"


def test_only_comments_layout_and_config_leave_jinja_alike():
    text = "select {{ a }}, ' x' from t {% if b %} where c {% endif %}"
    tidied = "{{ config(tags=['a']) }} {# why #} -- what\n" + text.replace("{{ a }}", "\n{{a}}")
    assert essence(tidied) == essence(text)
    for old, new in ((" a ", " z "), ("' x'", "'x'"), ("from", "-- from"), ("t {%", "t {%-")):
        assert essence(text.replace(old, new)) != essence(text)


def findings(root, before, after):
    sides = (records.Project(each) for each in (before, after))
    return risks(
        Impact(Edits(*sides, Variables(root, {}), root), root, Run("plan", {}, Settings(), {}))
    )


@pytest.fixture
def manifest(built):
    whole = json.loads((built.root / "prod/manifest.json").read_text())
    return whole | {"macros": {k: v for k, v in whole["macros"].items() if ".cases." in k}}


def test_no_field_is_safe_unless_it_is_on_the_allow_list(built, manifest):
    kinds, tried, passed = list(entries(manifest)), 0, []
    assert findings(built.root, manifest, manifest) == []
    for section, key, kind, paths in kinds:
        for path in paths:
            name = ".".join((path[0], path[-1]) if path[0] == "columns" else path)
            # An id and a type say which entry it is: the next test changes those.
            if reason_allowed(kind, name) or reason_allowed("manifest", section):
                continue
            if name in ("unique_id", "resource_type"):
                continue
            place = entry = deepcopy(manifest[section][key])
            for part in path[:-1]:
                place = place.setdefault(part, {})
            place[path[-1]] = changed(place.get(path[-1], {} if path[-1] == "contract" else None))
            found = findings(
                built.root, manifest, manifest | {section: manifest[section] | {key: entry}}
            )
            tried += 1
            if not any(path[-1] in risk.message for _, risk, _ in found):
                passed.append((kind, name))
    assert passed == [] and tried > 250 and len(kinds) >= 18


def test_unknown_sections_and_kinds_are_named(built, manifest):
    odd = manifest["nodes"]["analysis.cases.look"] | {
        "unique_id": "job.a.b",
        "resource_type": "job",
    }
    for more, name in (
        ({"jobs": {"a": 1}}, "jobs.a"),
        ({"metadata": manifest["metadata"] | {"adapter_type": "postgres"}}, "adapter_type"),
        ({"nodes": manifest["nodes"] | {"job.a.b": odd}}, "it is new"),
    ):
        [(rule, risk, _)] = findings(built.root, manifest, manifest | more)
        assert rule.name == "unrecognised_change" and name in risk.message


def test_absent_null_empty_and_default_are_alike(built, manifest):
    sparse = deepcopy(manifest) | {"jobs": {}}
    for raw in sparse["nodes"].values():
        raw["unheard_of"] = None
        raw["config"] = {
            name: value
            for name, value in raw["config"].items()
            if value not in (None, [], {}, DEFAULTS.get(f"config.{name}"))
        }
    assert findings(built.root, manifest, sparse) == []
