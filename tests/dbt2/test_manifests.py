"""A manifest that dbt 2 wrote reads as one of dbt-core's does."""

import json
import shutil

import pytest
from both import Both

pytestmark = pytest.mark.dbt2
DIRECTIONS = [(1, 2), (2, 1)]
MARTS, STAGING = "models/marts", "models/staging"
EDITS = [
    (f"{STAGING}/stg_products.sql", "select", "select 1 as extra,"),
    (f"{MARTS}/orders.sql", "    orders.channel,\n", ""),
    (f"{MARTS}/cash_movements.sql", "unique_key='movement_id'", "unique_key='order_id'"),
    (f"{MARTS}/daily_revenue.sql", "", "{{ config(post_hook='select 1') }}"),
    (f"{MARTS}/product_margins.sql", "", "{{ config(grants={'select': ['x']}) }}"),
    (f"{MARTS}/order_details.sql", "", "{{ config(alias='details') }}"),
    (f"{MARTS}/_marts.yml", "severity: warn", "severity: error"),
    ("snapshots/customer_history.sql", "unique_key='customer_id'", "unique_key='email'"),
]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """With a folder of artifacts from each version, before and after the edits."""
    project = Both.shop(tmp_path_factory.mktemp("shop"))
    edited = Both.shop(tmp_path_factory.mktemp("edited"))
    for name, old, new in EDITS:
        text = (edited.root / name).read_text()
        assert old in text
        edited.write({name: text.replace(old, new, 1)})
    for each in (project, edited):
        shutil.rmtree(each.root / "target")
        for version in (1, 2):
            outcome = each.on(version).dbt("compile", f"--target-path={each.root}/v{version}")
            assert outcome.code == 0, outcome.out + outcome.err
    return project, edited


def read(project, version, command, *args):
    where = f"--target-path={project.root}/v{version}"
    return project.cli(command, where, *args)


@pytest.mark.parametrize(("old", "new"), DIRECTIONS)
def test_the_same_code_is_safe(shop, old, new):
    project, _ = shop
    plan = read(project, new, "plan", "--state", project.root / f"v{old}")
    assert plan.json["findings"] == []
    assert plan.data | {"reached": {}} == {"verdict": "safe", "subgraph": [], "missed": [], "reached": {}}  # fmt: skip
    assert [key for key in plan.data["reached"] if not key.startswith("test.")] == []


@pytest.mark.parametrize(("old", "new"), [*DIRECTIONS, (2, 2)])
def test_edits_are_found_as_within_one_version(shop, old, new):
    def found(old, new):
        plan = read(edited, new, "plan", "--state", project.root / f"v{old}")
        keys = "rule", "node", "column", "verdict"
        return sorted(json.dumps([each[key] for key in keys]) for each in plan.json["findings"])

    project, edited = shop
    expected = found(1, 1)
    assert found(old, new) == expected and len(expected) >= len(EDITS) - 1


@pytest.mark.parametrize("command", ["lineage", "contracts"])
def test_static_commands_agree(shop, command):
    for project in shop:
        old, new = (read(project, version, command).json for version in (1, 2))
        assert new == old and old["data"]
