import pytest

from harness import Project


def test_one_catalog_query_and_no_scan(tmp_path, engine):
    project = Project(tmp_path, engine)
    project.sql(
        """create table filled as select 1 as a, 2 as b; create table blank (a int); analyze;
        create view v as select * from filled; create table fresh as select 1 as a"""
    )
    with project.statements() as statements:
        outcome = project.cli("inventory")
    assert len(statements) == 1
    sizes = {n: (o["kind"], o["row_count"], o["column_count"]) for n, o in outcome.objects.items()}
    assert sizes == {
        "filled": ("table", 1, 2),
        "blank": ("table", 0, 1),
        "v": ("view", None, 2),
        "fresh": ("table", None if engine == "postgres" else 1, 1),
    }
    assert [f["exact"] for f in outcome.findings("empty_object")] == [False]


@pytest.mark.postgres
@pytest.mark.parametrize("python", [True, False])
def test_no_permission_on_a_schema_is_a_finding(tmp_path, python):
    project = Project(tmp_path, "postgres")
    role = f"reader_{project.database}"
    project.sql(
        f"""create role {role} login; create table t as select 1 as id; create schema shut;
        create table shut.u as select 1 as id; grant usage on schema main to {role};
        grant select on t to {role}"""
    )
    project.profile(dev=project.output | {"user": role})
    outcome = project.operation("profile", python=python, schemas="main, shut")
    assert outcome.objects["t"]["grain"] == ["id"]
    assert "permission denied" in outcome.findings("unreadable_object")[0]["message"]


def test_the_shop_shows_its_planted_defects(shop):
    outcome = shop.cli("profile")
    assert all(obj["node"] and obj["profiled_at"] for obj in outcome.data["objects"])
    assert outcome.findings("near_unique_key") and outcome.findings("mixed_key_shapes")
    assert any("shape" in finding["message"] for finding in outcome.findings("pii"))


@pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
@pytest.mark.parametrize(
    "selector",
    ["stg_orders+", "1+orders source:*", "@stg_orders,config.materialized:view", "models/marts"],
)
def test_the_jinja_selector_agrees_with_dbts(shop, selector):
    expected = shop.cli("inventory", "--select", selector).objects
    assert expected
    assert list(shop.operation("inventory", python=False, select=selector).objects) == list(
        expected
    )


def test_a_named_schema_may_be_empty_but_must_exist(tmp_path, engine):
    project = Project(tmp_path, engine)
    project.sql('create schema "Bare"')
    assert "No objects" in project.cli("inventory", "--schemas", "Bare").notes
    for name in ("absent", "elsewhere.main"):
        outcome = project.cli("inventory", "--schemas", name)
        assert outcome.code == 2 and "There is no schema" in outcome.err


def test_excluding_either_node_of_a_relation_beats_selecting_it(tmp_path):
    sources = {"sources": [{"name": "main", "tables": [{"name": "t"}]}]}
    project = Project(tmp_path, files={"models/s.yml": sources, "seeds/t.csv": "id\n1\n"})
    project.sql("create table t (id int)")
    assert project.cli("inventory", "--select", "t", "--exclude", "source:main").objects == {}
