"""The same small project on Apache Spark and on DuckDB must get the same verdicts."""

import pytest

from harness import Project

pytestmark = pytest.mark.spark

FILES = {
    "models/customers.sql": """{{ config(materialized='table') }}
        select id as customer_id, 'user' || cast(id as string) || '@example.com' as contact,
          cast(case when id = 1 then 'NaN' else '1.5' end as double) as score
        from range(20) r (id)""",
    "models/lines.sql": """{{ config(materialized='table') }}
        select cast(floor(id / 3) as bigint) as customer_id, id % 3 as line_no
        from range(66) r (id)""",
    "models/sales.sql": """select l.customer_id, l.line_no, c.score
        from {{ ref('lines') }} l join {{ ref('customers') }} c on l.customer_id = c.customer_id
        where l.line_no > 0""",
    "models/schema.yml": {
        "models": [{"name": "sales", "columns": [{"name": "score", "data_tests": ["not_null"]}]}]
    },
}


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    pytest.importorskip("pyspark", reason="`make test-spark` installs it")
    spark = Project(tmp_path_factory.mktemp("spark"), files=FILES)
    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.catalogImplementation": "in-memory",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.warehouse.dir": str(spark.root / "warehouse"),
    }
    output = {"type": "spark", "method": "session", "host": "127.0.0.1", "schema": "main"}
    spark.profile(dev=output | {"server_side_parameters": settings})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        yield spark.build(), Project(tmp_path_factory.mktemp("duckdb"), files=FILES).build()


def findings(outcome):
    """Spark has no database, so its short names also lack the schema."""
    return sorted(
        (f["rule"], f["node"], f["message"].replace("main.", "")) for f in outcome.json["findings"]
    )


def agree(projects, verdict, *command):
    outcomes = [project.cli(*command) for project in projects]
    for outcome in outcomes:
        assert outcome.code < 2, outcome.out + outcome.err
    spark, duckdb = ((verdict(each), findings(each)) for each in outcomes)
    assert spark == duckdb
    assert spark[0]


def test_inventory(projects):
    agree(projects, lambda o: {name: obj["kind"] for name, obj in o.objects.items()}, "inventory")


def test_profile(projects):
    def verdict(outcome):
        return {
            name: (obj["row_count"], obj["grain"], [c["distinct_count"] for c in obj["columns"]])
            for name, obj in outcome.objects.items()
        }

    agree(projects, verdict, "profile")


def test_profile_without_python(projects):
    outcome = projects[0].operation("profile", python=False, select="lines")
    assert outcome.code == 0, outcome.out + outcome.err
    assert outcome.objects["lines"]["grain"] == ["customer_id", "line_no"]


def test_map(projects):
    def verdict(outcome):
        return sorted(
            (j["child"].split(".")[-1], j["parent"].split(".")[-1], j["orphan_fraction"])
            for j in outcome.data["joins"]
        )

    agree(projects, verdict, "map", "--verify")


def test_rows(projects):
    agree(projects, lambda outcome: outcome.findings("row_loss") != [], "rows")


def test_mutate(projects):
    def verdict(outcome):
        [model] = outcome.data["models"]
        return sorted((m["operator"], m["status"], str(m["equivalence"])) for m in model["mutants"])

    agree(projects, verdict, "mutate", "--select", "sales")
