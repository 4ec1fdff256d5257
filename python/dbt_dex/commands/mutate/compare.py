"""Compare two tables as multisets of row fingerprints, inside the warehouse."""

from typing import NamedTuple

from dbt_dex.core.warehouse import Warehouse
from dbt_dex.profiler.calls import Sql


class Fingerprinted(NamedTuple):
    model_rows: int
    mutant_rows: int
    only_in_model: int
    only_in_mutant: int

    @property
    def differs(self) -> bool:
        return bool(self.only_in_model or self.only_in_mutant)


def compare(
    warehouse: Warehouse, sql: Sql, columns: list[str], model: str, mutant: str
) -> Fingerprinted:
    as_text, hash64 = sql.fragment("as_text") or "{}", sql.fragment("hash64")
    form = (sql.fragment("comparable_text") or as_text) if hash64 else "{}"
    named = {f"v{n}": form.format(sql.quote(name)) for n, name in enumerate(columns)}
    identity = hash64.format(_row_text(as_text, list(named))) if hash64 else ", ".join(named)
    values = ", ".join(f"{value} as {name}" for name, value in named.items())
    counts = f"""select sum(a) as a, sum(b) as b, sum(case when a > b then a - b end) as only_a,
  sum(case when b > a then b - a end) as only_b
from (
  select sum(a) as a, sum(b) as b from dex_rows group by {identity}
) dex_counts"""
    sides = [f"select {values}, 1 as a, 0 as b from {model}"]
    sides += [f"select {values}, 0 as a, 1 as b from {mutant}"]
    whole = f"with dex_rows as (\n  {' union all '.join(sides)}\n)\n{counts}"
    [row] = warehouse.query(whole, [*sides, counts])
    return Fingerprinted._make(int(count or 0) for count in row)


def _row_text(as_text: str, names: list[str]) -> str:
    # Each value is led by its length, so that no value can pass for a separator or for a null.
    parts = [
        f"coalesce({as_text.format(f'length({name})')} || ':' || {name}, '-')" for name in names
    ]
    while len(parts) > 1:  # a balanced tree, since engines limit the depth of an expression
        parts = [f"({' || '.join(parts[n : n + 20])})" for n in range(0, len(parts), 20)]
    return parts[0]
