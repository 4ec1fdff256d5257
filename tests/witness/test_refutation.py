"""`refute` on real engines. All cases run within one command, which lends them its connection."""

import re
from pathlib import Path
from unittest import mock

import pytest

from dbt_dex.commands.hazards.command import Review, Reviewer
from dbt_dex.core.errors import QueryError
from dbt_dex.project.slots import Slots
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.witness.embedded import EmbeddedEngine
from dbt_dex.witness.engine import WarehouseEngine
from dbt_dex.witness.refutation import refute
from harness import Project

TEXT = (Path(__file__).parent / "refutation_cases.sql").read_text()
CASES = {
    name: (
        verdict,
        engine,
        before,
        before.replace(*after.split(" => ")) if " => " in after else after,
    )
    for verdict, engine, name, before, after in re.findall(
        r"(?m)^-- (differs|same)(?: on (\w+))?: (.+)\n(.+)\n(.+)", TEXT
    )
}
TABLES = """
    create table venues (venue_id int, code varchar, city varchar, capacity int);
    create table shows (show_id int, venue_id int, starts_at timestamp, price double precision, status varchar);
    create table tickets (ticket_id int, show_id int, buyer varchar, qty int, discount double precision);
    create table notes (note_id int, body varchar);
    create view paid as select ticket_id, show_id, lower(buyer) as buyer, qty, qty > 5 as is_large from tickets;
    create view sold as select show_id, min(qty) as least, max(qty) as most, sum(qty) as total from tickets group by 1;
"""
SOURCES = """
sources:
  - name: main
    tables:
      - name: notes
      - name: venues
        columns:
          - {name: venue_id, data_tests: [unique, not_null]}
          - {name: code, data_tests: [unique]}
          - {name: capacity, data_tests: [not_null]}
      - name: shows
        columns:
          - {name: show_id, data_tests: [unique, not_null]}
          - name: venue_id
            data_tests: [{relationships: {arguments: {to: "source('main', 'venues')", field: venue_id}}}]
          - {name: starts_at, data_tests: [not_null]}
          - name: status
            data_tests: [not_null, {accepted_values: {arguments: {values: [open, closed, cancelled]}}}]
      - name: tickets
        columns:
          - {name: ticket_id, data_tests: [unique, not_null]}
          - name: show_id
            data_tests: [not_null, {relationships: {arguments: {to: "source('main', 'shows')", field: show_id}}}]
          - {name: qty, data_tests: [not_null]}
"""
FILES = {
    "models/sources.yml": SOURCES,
    "models/paid.sql": "select ticket_id, show_id, lower(buyer) as buyer, qty, qty > 5 as is_large"
    " from {{ source('main', 'tickets') }} where qty > 0",
    "models/sold.sql": "select show_id, min(qty) as least, max(qty) as most, sum(qty) as total"
    " from {{ source('main', 'tickets') }} group by 1",
    "tests/has_room.sql": "select * from {{ source('main', 'venues') }} where capacity <= 0",
}


def refuted(reader, model, *texts):
    """The refutation, and the statements that reached the user's engine."""
    knowledge = reader.knowledge
    nodes = {node.name: node for node in knowledge.project.of_kind("source", "model")}
    slots = Slots.of(nodes.values(), knowledge.dialect)
    names = {name: f"dex.{slots.by_node[node.id]}" for name, node in nodes.items()}
    versions = []
    for text in (each.format(**names) for each in texts):
        parents = {slot: each for slot, each in slots.parents.items() if slot in text}
        columns = {slot: list(knowledge.types(each[0])) for slot, each in parents.items()}
        versions.append(BoundModel(model, text, parents, columns, knowledge.dialect))
    with mock.patch.object(
        WarehouseEngine, "run", autospec=True, side_effect=WarehouseEngine.run
    ) as sent:
        return refute(*versions, reader), [call.args[1] for call in sent.call_args_list]


@pytest.fixture(
    scope="module", params=["duckdb", pytest.param("postgres", marks=pytest.mark.postgres)]
)
def found(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("refute"), request.param, FILES, package=False)
    project.sql(TABLES)
    if request.param == "duckdb":
        project.sql("create macro doubled(n) as 2 * n")
    results = {}

    def prove(reviewer, review):
        for name, (_, engine, *texts) in CASES.items():
            if engine in ("", request.param):
                results[name] = refuted(reviewer.reader, review.node, *texts)

    with (
        mock.patch.object(Reviewer, "read", lambda _, node: Review(node, hazards=[mock.Mock()])),
        mock.patch.object(Reviewer, "prove", prove),
    ):
        outcome = project.cli("hazards", "--select", "paid")
    assert outcome.code == 0, outcome.out + outcome.err
    return results


def test_only_versions_that_differ_are_refuted(found):
    verdicts = {name: "differs" if each else "same" for name, (each, _) in found.items()}
    assert verdicts == {name: CASES[name][0] for name in found}


def test_a_witness_is_small_and_shows_each_side(found):
    refutation, _ = found["a boundary of something computed"]
    [ticket] = refutation.parents["source.sample.main.tickets"]
    assert ticket["qty"] == 30
    assert (refutation.before, refutation.after) == ([], [{"ticket_id": ticket["ticket_id"]}])
    [show] = refutation.referenced["source.sample.main.shows"]
    assert show["show_id"] == ticket["show_id"]


def test_a_parents_totals_are_those_of_the_rows_beside_it(found):
    refutation, _ = found["a share of a parent's total"]
    tickets = refutation.parents["source.sample.main.tickets"]
    assert refutation.parents["model.sample.sold"]
    for row in refutation.parents["model.sample.sold"]:
        own = [each["qty"] for each in tickets if each["show_id"] == row["show_id"]]
        assert (row["most"], row["total"]) == (max(own), sum(own))


def test_the_warehouse_only_confirms(found):
    for name, (refutation, statements) in found.items():
        if "macro" not in name:
            is_retold = refutation and any(key.startswith("model.") for key in refutation.parents)
            expected = (2, 3, 4, 6) if is_retold else (2, 3)
            assert len(statements) in (expected if refutation else (0,)), name


def test_the_embedded_engine_reads_no_file(tmp_path):
    (path := tmp_path / "rows.csv").write_text("n\n1\n")
    with pytest.raises(QueryError, match="Permission"):
        EmbeddedEngine("duckdb").run(f"select * from read_csv('{path}')")


@pytest.mark.parametrize(
    ("dialect", "kind", "expected"),
    [
        ("postgres", "double precision", (["half", "peak"], [(3, None)])),
        ("trino", "timestamp(6) with time zone", (["Half", "Peak"], [(3, 7)])),
        ("snowflake", "TIMESTAMP_NTZ", (["HALF", "PEAK"], [(3.5, None)])),
        ("bigquery", "GEOGRAPHY", (["Half", "Peak"], [(3.5, 7)])),
    ],
)
def test_a_dialect_keeps_its_division_its_order_of_nulls_and_its_names(dialect, kind, expected):
    engine = EmbeddedEngine(dialect)
    rows = "(select 7 as n union all select null) t"
    query = f"select max(n) over () / 2 as Half, n as Peak from {rows} order by n desc limit 1"
    assert engine.run(engine.translated(query)) == expected
    assert engine.run(f"select cast(null as {engine.type_name(kind)})")[1] == [(None,)]
