"""A join has more orphans than before, beyond the growth of the table. An inferred join that the
baseline lacks is only named in a note, unless its column is new or held no value.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.

Before:
    select customer_id from {{ ref('orders') }}
    # my.yml
    models:
      - name: my_model
        columns:
          - name: customer_id
            data_tests: [{relationships: {arguments: {to: ref('customers'), field: customer_id}}}]
Bad:
    select customer_id from {{ ref('orders') }} union all select 9
Good:
    select customer_id from {{ ref('orders') }} union all select 3
"""

from collections.abc import Iterator

from dbt_dex.core.rules import Breach, Rule
from dbt_dex.measure.joins.settle import describe_orphans, edge_of
from dbt_dex.rules.drift._object import ComparedObject

NEW_ORPHANS = Rule(__file__, "error", of_objects=True)


def check(compared: ComparedObject) -> Iterator[Breach]:
    old, new = compared.old, compared.new
    if not old or not new:
        return
    counts = {edge.identity: count for edge, count in old["orphans"]}
    growth = max(new["row_count"] / max(old["row_count"], 1), 1)
    had_values = old["types"].keys() - old.get("all_null", []) if old["row_count"] else set()
    for join in (each for each in compared.joins if each["orphan_count"]):
        column, count = ", ".join(join["columns"]), counts.get(edge_of(join).identity)
        if count is None and join["kind"] == "inferred" and set(join["columns"]) <= had_values:
            compared.run.notes.append(
                f"The baseline lacks this inferred join of {old['id']} ({column}), so its orphans"
                f" may be old. {describe_orphans(join)} Record it with `accept`."
            )
        elif (join["orphan_count"] or 0) > (count or 0) * growth:
            yield Breach(f"{describe_orphans(join)} The baseline had {count or 0:,}.", column)
