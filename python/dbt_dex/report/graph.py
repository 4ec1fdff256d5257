"""The lineage graph, as its renderers take it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dbt_dex.semantics.edges import Arrow


class Ref(NamedTuple):
    """A foreign key between two tables."""

    child: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]


@dataclass(frozen=True)
class GraphColumn:
    """A column of the lineage graph."""

    type: str | None
    description: str
    pii: str | None


@dataclass(frozen=True)
class GraphTable:
    """A relation or an exposure of the lineage graph."""

    schema: str
    name: str
    label: str
    """What dbt calls it."""
    materialized: str
    description: str = ""
    owner: str | None = None
    query: str | None = None
    columns: dict[str, GraphColumn] = field(default_factory=dict)


@dataclass(frozen=True)
class LineageGraph:
    """The tables, the lineage between them, and their foreign keys."""

    tables: dict[str, GraphTable]
    """By node id. It holds each table and column that an edge or a ref names."""
    edges: list[Arrow]
    refs: list[Ref]
