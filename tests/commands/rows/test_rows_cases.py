import re
from pathlib import Path

import pytest

from harness import Project

TEXT = (Path(__file__).parent / "rows_cases.sql").read_text()
CASES = {
    name: (rules.split(), sql)
    for name, rules, sql in re.findall(r"(?m)^-- (\w+):(.*)\n((?:.+\n)+)", TEXT)
}
NOT_MEASURED = {
    "correlated": "select (select count(*) from {orders} o join {payments} p using (order_id)"
    " where o.customer_id = c.customer_id) as n from {customers} c",
    "pivoted": "with p as (pivot (select status, amount from {orders} join {payments}"
    " using (order_id)) on status in ('paid') using sum(amount)) select * from p",
}
PARENTS = set(re.findall(r"{(\w+)}", TEXT))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """Only the parents are built: the joins of an ephemeral model are judged like any other's."""
    models = {name: sql for name, (_, sql) in CASES.items()} | NOT_MEASURED
    files = {
        f"models/{'parents' if name in PARENTS else 'cases'}/{name}.sql": sql.format(
            **{parent: f"{{{{ ref('{parent}') }}}}" for parent in PARENTS}
        )
        for name, sql in models.items()
    }
    configs = {"+materialized": "table", "cases": {"+materialized": "ephemeral"}}
    files["dbt_project.yml"] = {
        "name": "sample",
        "profile": "sample",
        "models": {"sample": configs},
    }
    project = Project(tmp_path_factory.mktemp("cases"), files=files, package=False)
    return project.build("--select", "parents").cli("rows")


def joins(result, name):
    [model] = [m for m in result.data["models"] if m["node"] == f"model.sample.{name}"]
    assert model["status"] in ("compared", "not_compared"), model["reason"]
    return model["joins"]


@pytest.mark.parametrize("name", CASES)
def test_a_model_raises_its_rules_and_no_other(result, name):
    found = [f for f in result.json["findings"] if f["node"] == f"model.sample.{name}"]
    assert [join["note"] for join in joins(result, name) if not join["measured"]] == []
    assert sorted({f["rule"] for f in found}) == CASES[name][0], (found, joins(result, name))


@pytest.mark.parametrize("name", NOT_MEASURED)
def test_a_join_that_cannot_be_measured_is_named(result, name):
    [join] = joins(result, name)
    assert not join["measured"]
    assert f"model.sample.{name} that were not measured: 1 where {join['note']}" in result.notes
