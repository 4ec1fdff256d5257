"""dbt's compiler, called in memory."""

from sqlparse.engine import grouping

from harness import Project


def test_a_long_model_over_an_ephemeral_parent_compiles_as_in_a_build(tmp_path, monkeypatch):
    values = ", ".join(map(str, range(4000)))
    files = {
        "models/ids.sql": "{{ config(materialized='ephemeral') }} select 1 as id",
        "models/long.sql": "select a.id from {{ ref('ids') }} a"
        f" join {{{{ ref('ids') }}}} b on b.id = a.id where a.id in ({values})",
    }
    project = Project(tmp_path, files=files, package=False).build()
    # A new process has this limit, which the build above has lifted.
    monkeypatch.setattr(grouping, "MAX_GROUPING_TOKENS", 10_000, raising=False)
    models = project.cli("rows").data["models"]
    assert [join["measured"] for model in models for join in model["joins"]] == [True]
