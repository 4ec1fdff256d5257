import pytest

from harness import Project, columns

pytestmark = pytest.mark.postgres


def test_collations_domains_partitions_and_a_join_that_fails(tmp_path):
    links = [
        {"name": name, "data_tests": [{"relationships": {"arguments": {"to": "source('s', 'people')", "field": name}}}]}
        for name in ("id", "doc")
    ]  # fmt: skip
    tables = [{"name": "people"}, {"name": "early", "columns": links}]
    sources = {"sources": [{"name": "s", "schema": "main", "tables": tables}]}
    project = Project(tmp_path, "postgres", {"models/sources.yml": sources})
    project.sql(
        """create collation loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        create domain word as varchar(40); create domain handle as word;
        create table people (id int, a text collate loose, b handle, name text collate loose, doc json);
        insert into people select i, i || '@example.com', i || '@example.com', 'Ann Lee', '1' from generate_series(1, 20) i;
        create table events (id int, doc json) partition by range (id);
        create table early partition of events for values from (0) to (10);
        create table late partition of events default; insert into events values (1, '1'), (11, '1')"""
    )
    objects = project.cli("profile").objects
    assert set(objects) == {"people", "events", "early"}
    people = columns(objects["people"])
    assert [people[name]["pii"]["category"] for name in "ab"] == ["email", "email"]
    assert people["b"]["data_type"] == "character varying(40)"

    outcome = project.cli("map", "--verify")
    assert "doc to" in outcome.findings("unverified_join")[0]["message"]
    assert 0 in [j["orphan_fraction"] for j in outcome.data["joins"] if "early" in j["child"]]
