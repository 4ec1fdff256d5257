"""Find in the engine which text keys hold a sample of each text column, all pairs at once."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from dbt_dex.core.errors import QueryError
from dbt_dex.core.run import Run
from dbt_dex.core.warehouse import Warehouse
from dbt_dex.measure.joins.naming import Key
from dbt_dex.profiler.calls import Budget, Sql

SLICE, SAMPLE = 2000, 30
"""The rows that are read of a column, and the distinct values that are taken from those."""
COLUMNS = 100
"""On each side of one statement."""
LEAST = 0.8
"""The share of a sample that a key must hold for the pair to be measured in full."""


@dataclass
class ValueSearch:
    """Finds the text keys that hold a column's values, whatever the names say."""

    run: Run
    warehouse: Warehouse
    budget: Budget
    sql: Sql

    def pairs(self, fields: list[Key], keys: list[Key]) -> list[tuple[Key, Key, float]]:
        """Each with the mean length of the values that were found."""

        def affordable(some: list[Key], held: list[Key]) -> bool:
            cells = sum(self.budget.cells(table.object, 1) for table, _ in some + held)
            return self.budget.afford("the search for joins by their values", cells)

        batches = [(f, k) for f in _batches(fields) for k in _batches(keys) if affordable(f, k)]
        found = self.warehouse.each(lambda batch: self._sift(*batch), batches)
        return [pair for each in found for pair in each]

    def _sift(self, fields: list[Key], keys: list[Key]) -> list[tuple[Key, Key, float]]:
        samples = [
            f"select {n} as n, v from (select distinct v from ({self._values(each)} limit {SLICE})"
            f" dex_slice order by v limit {SAMPLE}) dex_sample"
            for n, each in enumerate(fields)
        ]
        held = [f"select {n} as n, v from ({self._values(k)}) dex_key" for n, k in enumerate(keys)]
        select = (
            "select s.n, k.n, avg(length(s.v) * 1e0)"
            " from dex_samples s join dex_keys k on k.v = s.v"
            f" group by s.n, k.n having count(*) >= {LEAST} * max(s.size) - 0.5"
        )
        sized = (
            f"select n, v, count(*) over (partition by n) as size from ({_union(samples)}) dex_all"
        )
        statement = f"with dex_samples as ({sized}),\ndex_keys as ({_union(held)})\n{select}"
        with self.run.within_cap("the search for joins by their values"):
            with suppress(QueryError):
                found = self.warehouse.query(statement)
                return [(fields[f], keys[k], float(length)) for f, k, length in sorted(found)]
            self.run.notes.append(
                f"The values of {len(fields)} columns could not be searched for joins."
            )
        return []

    def _values(self, column: Key) -> str:
        table, name = column[0].object, f"t.{self.sql.quote(column[1].column['name'])}"
        text = str(self.sql.fragment("as_text")).format(name)
        return f"select {text} as v from {self.sql.relation(table)} t where {name} is not null"


def _batches(items: list[Key]) -> Iterator[list[Key]]:
    return (items[start : start + COLUMNS] for start in range(0, len(items), COLUMNS))


def _union(selects: list[str]) -> str:
    return "\nunion all ".join(selects)
