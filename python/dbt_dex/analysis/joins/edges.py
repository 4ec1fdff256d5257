"""A join before it is settled: where the idea came from, and what was measured of it."""

from dataclasses import dataclass
from typing import NamedTuple, NotRequired

from typing_extensions import TypedDict


class Edge(NamedTuple):
    child: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]

    @property
    def identity(self) -> tuple[str, str, frozenset[tuple[str, str]]]:
        """The same for any order of the column pairs."""
        pairs = zip(self.columns, self.parent_columns, strict=True)
        return self.child, self.parent, frozenset(pairs)


@dataclass(frozen=True)
class Candidate:
    edge: Edge
    confidence: float
    source: str
    """`name`, `containment`, or the kind of declaration."""
    partial: bool = False

    @property
    def declared(self) -> bool:
        return self.source not in ("name", "containment")


class Measurement(TypedDict):
    rows: int
    """The child's rows with no null in the join's columns."""
    orphans: int
    at: str
    basis: NotRequired[str]
    """A digest of the counts that both tables had then."""
