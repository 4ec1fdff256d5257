"""Compare two tables as multisets of row fingerprints, inside the warehouse."""

from typing import Any, NamedTuple

from dbt_dex.core.run import Site


class Comparison(NamedTuple):
    model_rows: int
    mutant_rows: int
    only_in_model: int
    only_in_mutant: int

    @property
    def differs(self) -> bool:
        return bool(self.only_in_model or self.only_in_mutant)


def compare(site: Site, columns: list[str], model: str, mutant: str) -> Comparison:
    traits = site.dex._warehouse()
    form = (traits["comparable_text"] or traits["as_text"]) if traits["hash64"] else "{}"
    named = {f"v{n}": form.format(site.dex._quote(name)) for n, name in enumerate(columns)}
    values = ", ".join(f"{value} as {name}" for name, value in named.items())
    counts = f"""select sum(a) as a, sum(b) as b, sum(case when a > b then a - b end) as only_a,
  sum(case when b > a then b - a end) as only_b
from (
  select sum(a) as a, sum(b) as b from dex_rows group by {_fingerprint(traits, list(named))}
) dex_counts"""
    sides = [f"select {values}, 1 as a, 0 as b from {model}"]
    sides += [f"select {values}, 0 as a, 1 as b from {mutant}"]
    sql = f"with dex_rows as (\n  {' union all '.join(sides)}\n)\n{counts}"
    [row] = site.warehouse.query(sql, [*sides, counts])
    return Comparison._make(int(count or 0) for count in row)


def _fingerprint(traits: dict[str, Any], names: list[str]) -> str:
    """What tells rows apart: a hash of their texts, or the columns where there is no hash."""
    if not traits["hash64"]:
        return ", ".join(names)
    as_text = traits["as_text"].format
    # Each value is led by its length, so that no value can pass for a separator or for a null.
    parts = [f"coalesce({as_text(f'length({name})')} || ':' || {name}, '-')" for name in names]
    while len(parts) > 1:  # a balanced tree, since engines limit the depth of an expression
        parts = [f"({' || '.join(parts[n : n + 20])})" for n in range(0, len(parts), 20)]
    return str(traits["hash64"].format(parts[0]))
