"""A column that fits one small kind of its parent, such as the staff among people, means that."""

from collections import defaultdict
from collections.abc import Iterator

from dbt_dex.measure.joins.edges import Candidate
from dbt_dex.measure.joins.infer import CROWD, single_edge
from dbt_dex.measure.joins.naming import Key, NamedTable

MOST_SHARE, MOST_CHANCE = 0.1, 0.001
"""Of the parent's rows that a kind may hold, and that the child's values all fall in it."""


def subtypes(tables: list[NamedTable], named: list[Candidate]) -> Iterator[Candidate]:
    """Rivals of the `named` joins. One wins only if it is measured to have no orphan."""
    columns = {(t.object["id"], f.column["name"]): (t, f) for t in tables for f in t.fields}
    holders: dict[str, list[Key]] = defaultdict(list)
    for table, key in columns.values():
        if table.is_grain(key):
            holders[key.name].append((table, key))
    for edge in (each.edge for each in named if len(each.edge.columns) == 1):
        child, field = columns[edge.child, edge.columns[0]]
        parent, key = columns[edge.parent, edge.parent_columns[0]]
        if not key.stem or field.name != key.name or len(holders[key.name]) >= CROWD:
            continue
        values, keys = field.column["distinct_count"] or 0, key.column["distinct_count"] or 1
        for kind, own in holders[key.name]:
            share = (size := own.column["distinct_count"] or 0) / keys
            fits = values + field.unique <= size and kind.layer == parent.layer
            if fits and kind is not child and share <= MOST_SHARE and share**values < MOST_CHANCE:
                edge = single_edge(child, field, kind, own)
                yield Candidate(edge, 0.69, "containment", False, keys / size, True, narrows=True)
