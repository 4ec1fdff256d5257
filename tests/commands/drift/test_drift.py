"""Orphans are new only where the baseline shows that there were fewer."""

from harness import Project

TABLES = """
create table tickets as select range as id from range(1, 41);
create table stg_tickets as select range as ticket_id from range(1, 41);
create table agents as select range as id from range(101, 141);
create table brands as select range as id from range(201, 241);
create table comments as select range as id, range % 50 + 1 as ticket_id from range(1000, 1200);
create table calls as select range as id, range % 100 + 101 as agent_id from range(2000, 2200);
create table chats as select range as id, null::bigint as brand_id from range(3000, 3200);
"""


def test_new_orphans_of_inferred_joins(tmp_path):
    project = Project(tmp_path, package=False).load(TABLES)
    baseline = tmp_path / "dex_baseline.dev.json"
    project.cli("drift", "--accept", "--schemas", "main")
    first = baseline.read_text()
    assert project.cli("drift", "--schemas", "main").json["findings"] == []
    project.cli("drift", "--accept", "--schemas", "main")
    assert baseline.read_text() == first

    project.sql(
        """update comments set ticket_id = 99 where id = 1000;
        update calls set agent_id = id % 45 + 101;
        update chats set brand_id = id % 45 + 201"""
    )
    outcome = project.cli("drift", "--schemas", "main")
    raised = [finding["node"] for finding in outcome.findings("new_orphans")]
    assert raised == ["wh.main.chats", "wh.main.comments"]
    assert "wh.main.calls (agent_id), so its orphans may be old" in outcome.notes
