"""Compare two tables as multisets of row fingerprints, inside the warehouse."""

from typing import NamedTuple

from dbt_dex.run import Site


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
    as_text = traits["as_text"].format
    # Each value is led by its length, so that no value can pass for a separator or for a null.
    comparable = (traits["comparable_text"] or traits["as_text"]).format
    texts = (comparable(site.dex._quote(name)) for name in columns)
    parts = [f"coalesce({as_text(f'length({text})')} || ':' || {text}, '-')" for text in texts]
    while len(parts) > 1:  # a balanced tree, since engines limit the depth of an expression
        parts = [f"({' || '.join(parts[n : n + 20])})" for n in range(0, len(parts), 20)]
    fingerprint = traits["hash64"].format(parts[0])
    [counts] = site.warehouse.query(
        f"""select sum(a) as a, sum(b) as b, sum(case when a > b then a - b end) as only_a,
  sum(case when b > a then b - a end) as only_b
from (
  select sum(a) as a, sum(b) as b
  from (
    select {fingerprint} as fingerprint, 1 as a, 0 as b from {model}
    union all
    select {fingerprint} as fingerprint, 0 as a, 1 as b from {mutant}
  ) dex_rows
  group by fingerprint
) dex_counts"""
    )
    return Comparison._make(int(count or 0) for count in counts)
