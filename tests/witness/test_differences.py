"""The search for rows needs no dbt and no warehouse: any `Engine` will do."""

from random import Random
from types import SimpleNamespace

import duckdb
import pytest

from dbt_dex.built.knowledge import Known
from dbt_dex.mutation.variant import Variant
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.facts import Facts
from dbt_dex.witness.comparer import Alternative
from dbt_dex.witness.differences import DifferenceSearch
from dbt_dex.witness.inputs import Cell, Input
from dbt_dex.witness.invent import Inventor
from dbt_dex.witness.runner import FixtureRunner

SQL = "select order_id, amount >= 20 as is_large from dex.dex_input_0"
NAMES = SimpleNamespace(words=lambda name: name.split("_"), family=str.lower)


class EmbeddedDuckDB:
    hash64 = "hash({})"

    def __init__(self, is_wide):
        self.is_wide, self._connection = is_wide, duckdb.connect()

    def run(self, statement):
        result = self._connection.execute(statement)
        return [column[0] for column in result.description], result.fetchall()

    def quote(self, name):
        return f'"{name}"'

    def literal(self, text):
        return f"'{text}'"

    translated = type_name = staticmethod(str)


@pytest.mark.parametrize("is_wide", [True, False])
def test_one_row_tells_a_moved_boundary_and_none_tells_no_change(is_wide):
    node = SimpleNamespace(id="model.p.orders", name="orders", raw={}, database="db", schema="main")
    cells = {name: Cell(name, "integer", "integer") for name in ("order_id", "amount")}
    bound = BoundModel(node, SQL, {"dex_input_0": [node]}, {"dex_input_0": list(cells)}, "duckdb")
    inputs = {"dex_input_0": Input([node], cells, Known(), Facts(), [])}
    runner, model = FixtureRunner(EmbeddedDuckDB(is_wide), bound, inputs), Variant(SQL, "duckdb")
    [defect] = (each for each in model.defects.values() if each.operator.name == "boundary")
    moved = Alternative(defect.edits)
    same = Alternative([defect.edits[0]._replace(change=lambda node: None)])

    search = DifferenceSearch(runner, model, [moved, same], {})
    search.explore(Inventor(NAMES, runner), Random(0), patience=24)
    [case] = search.cases(accept=lambda case: True)

    assert case.told == [moved]
    assert [row["amount"] for row in case.fixture["dex_input_0"]] == ["20"]
    assert case.effect == "`is_large` would be false, not true"
