"""DuckDB's memory is capped during a profile, unless the work or the user needs otherwise."""

import pytest

from dbt_dex.backends.dbt_core import duckdb
from harness import Project, columns

GAUGE = "create view gauge as select (current_setting('memory_limit') = '{}')::int as reading from range(5)"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, package=False)


def reading(outcome):
    return columns(outcome.objects["gauge"])["reading"]["max"]


def test_a_profile_runs_under_the_cap_unless_the_target_sets_a_limit(project):
    project.load(GAUGE.format("1.0 GiB"))
    assert reading(project.cli("profile")) == 1
    project.profile(dev=project.output | {"config_options": {"memory_limit": "3GiB"}})
    assert reading(project.cli("profile")) == 0


def test_a_statement_that_needs_more_gets_it(project, monkeypatch):
    monkeypatch.setitem(duckdb.SETTINGS, "memory_limit", "16MiB")
    project.profile(dev=project.output | {"threads": 1})
    project.load("create table events as select md5(i::text) as event_id from range(600000) t(i)")
    project.load(GAUGE.format("16.0 MiB"))
    assert reading(project.cli("profile", "--select", "gauge")) == 1
    both = project.cli("profile")
    assert both.objects["events"]["grain"] == ["event_id"]
    assert reading(both) == 0
