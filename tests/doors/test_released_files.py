"""released/stored holds what 0.1.0 (commit 4a3567e) wrote for released/project, in format 1."""

import json
import shutil
from pathlib import Path

import pytest

from harness import Project

RELEASED = Path(__file__).parent / "released"


def stored(name):
    return json.loads((RELEASED / "stored" / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = shutil.copytree(RELEASED / "project", tmp_path_factory.mktemp("released") / "p")
    shutil.copytree(RELEASED / "stored", root / ".dex/dev")
    shutil.move(root / ".dex/dev/dex_baseline.dev.json", root)
    return Project(root, package=False).build()


def test_its_map_opens_and_the_rest_of_its_cache_is_rebuilt(project):
    assert "customer_id" in project.cli("diagram").data["mermaid"]
    mapped = project.cli("map", "--select", "orders")
    assert mapped.data["created_at"] == stored("map")["created_at"]
    assert mapped.objects["customers"]["profiled_at"] <= stored("map")["updated_at"]
    shown = project.cli("docs")
    assert shown.data["checked_at"] > stored("check")["checked_at"]
    assert shown.findings("row_loss") and not shown.findings("surviving_mutant")


def test_its_drift_baseline_still_judges(project):
    assert project.cli("drift").json["findings"] == []
    project.sql("alter table orders drop column customer_id")
    assert [f["column"] for f in project.cli("drift").findings("column_dropped")] == ["customer_id"]
