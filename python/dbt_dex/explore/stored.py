"""The stored map."""

from collections import Counter
from typing import Any

from typing_extensions import TypedDict

from dbt_dex import store
from dbt_dex.explore.edges import Edge, Measurement
from dbt_dex.records import Join, Object
from dbt_dex.run import Site


class Map(TypedDict):
    created_at: str
    updated_at: str
    objects: list[Object]
    joins: list[Join]
    rejected_joins: list[dict[str, Any]]
    measurements: list[tuple[Edge, Measurement]]


def load(site: Site) -> Map | None:
    return store.load(store.cache_path(site, "map"), Map, "Delete it and run `dbt-dex map` again.")


def save(site: Site, found: Map) -> None:
    store.save(site, store.cache_path(site, "map"), found)


def degrees(joins: list[Join]) -> Counter[str]:
    return Counter(end for join in joins for end in {join["child"], join["parent"]})
