"""The lineage graph, as its renderers take it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Edge(NamedTuple):
    """An end with no column is the whole table."""

    source: str
    source_column: str | None
    target: str
    target_column: str | None
    kind: Literal["table", "value", "rows", "unpack"]


class Ref(NamedTuple):
    child: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]


@dataclass(frozen=True)
class Column:
    type: str | None
    description: str
    pii: str | None


@dataclass(frozen=True)
class Table:
    schema: str
    name: str
    label: str
    """What dbt calls it."""
    materialized: str
    description: str = ""
    owner: str | None = None
    query: str | None = None
    columns: dict[str, Column] = field(default_factory=dict)


@dataclass(frozen=True)
class Graph:
    tables: dict[str, Table]
    """By node id. It holds each table and column that an edge or a ref names."""
    edges: list[Edge]
    refs: list[Ref]
