"""The stored map."""

from collections import Counter
from typing import Any

from typing_extensions import TypedDict

from dbt_dex.analysis.joins.edges import Edge, Measurement
from dbt_dex.core.records import Join, Object
from dbt_dex.core.store import Store, load


class Map(TypedDict):
    created_at: str
    updated_at: str
    objects: list[Object]
    joins: list[Join]
    rejected_joins: list[dict[str, Any]]
    measurements: list[tuple[Edge, Measurement]]


def load_map(store: Store) -> Map | None:
    return load(store.path("map"), Map, "Delete it and run `dbt-dex map` again.")


def degrees(joins: list[Join]) -> Counter[str]:
    return Counter(end for join in joins for end in {join["child"], join["parent"]})
