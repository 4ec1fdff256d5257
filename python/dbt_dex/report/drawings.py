"""What the ER diagrams and the column lineage of the report show.

Each page draws only its neighbours, up to 40 parents, 40 readers and 400 column arrows, and counts
the rest. A column's path is laid out in the browser, up to its nearest 150 stops.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from dbt_dex.core.records import Join
from dbt_dex.report.canvas import Canvas
from dbt_dex.report.pages import Page, ProjectReport, joins_by_end
from dbt_dex.semantics.edges import Arrow

MAX_TABLES = 40
"""More boxes than this cannot be read."""
MAX_COLUMN_EDGES = 400


class Drawing(NamedTuple):
    """A picture, and a note on what it leaves out."""

    svg: str
    note: str


class Drawings:
    """Draws the joins and the lineage of each page."""

    def __init__(self, report: ProjectReport) -> None:
        self.report = report
        self.pages = {page.object_id: page for page in report.pages.values() if page.object_id}
        self.into: dict[str, list[Arrow]] = defaultdict(list)
        self.readers: dict[str, list[str]] = defaultdict(list)
        self.joins_at = joins_by_end(report.joins)
        for edge in report.edges:
            self.into[edge.target].append(edge)
            if edge.kind == "table":
                self.readers[edge.source].append(edge.target)

    def joins(self, centre: str | None = None) -> Drawing | None:
        """The joins of one object, or else of the best-connected ones."""
        if not (known := [centre] if centre else [k for k in self.pages if self.joins_at[k]]):
            return None
        near = self._connected(known, bool(centre))
        joins = [
            j
            for key in near
            for j in self.joins_at[key]
            if j["child"] == key and j["parent"] in near
        ]
        drawn = {end for join in joins for end in (join["child"], join["parent"])}
        total = len(drawn | {end for key in known for end in self._neighbours(key)})
        if not joins:
            return None
        canvas = Canvas(near[0])
        for key in sorted(drawn):
            grain, page = self.report.objects[key]["grain"] or [], self.pages.get(key)
            names = grain + [name for join in joins for name in _columns_at(join, key)]
            rows = {name: f"{name} (grain)" if name in grain else name for name in names}
            canvas.box(key, self.report.names[key], rows, page, key == centre)
        for join in joins:
            line = "solid" if join["kind"] == "declared" else "dashed"
            canvas.arrow(
                (join["child"], join["columns"][0]),
                (join["parent"], join["parent_columns"][0]),
                look=f"{line} red" if join["orphan_fraction"] else line,
                tooltip=join["kind"],
            )
        note = f"The {len(drawn)} best-connected of {total} relations are drawn."
        return Drawing(canvas.svg(), note if total > len(drawn) else "")

    def _neighbours(self, key: str) -> set[str]:
        return {end for join in self.joins_at[key] for end in (join["child"], join["parent"])}

    def _connected(self, starts: list[str], only_next: bool) -> list[str]:
        """The best-connected, each with its neighbours and theirs, so that no box stands alone."""

        def best_first(keys: Iterable[str]) -> list[str]:
            return sorted(keys, key=lambda key: (-len(self.joins_at[key]), key))

        drawn: list[str] = []
        for start in best_first(starts):
            queue = [] if start in drawn else [start]
            for key in queue:
                if len(drawn) == MAX_TABLES:
                    return drawn
                drawn.append(key)
                if key == start or not only_next:
                    queue += best_first(self._neighbours(key) - {*queue, *drawn})
        return drawn

    def lineage(self, page: Page) -> Drawing | None:
        """The columns that feed a node, and the nodes that read it."""
        parents = [edge.source for edge in self.into[page.id] if edge.kind == "table"]
        readers = self.readers[page.id]
        if not parents and not readers:
            return None
        near = parents[:MAX_TABLES]
        edges = [e for e in self.into[page.id] if e.source_column and e.source in near]
        hidden = max(0, len(edges) - MAX_COLUMN_EDGES)
        hidden += sum(max(0, len(each) - MAX_TABLES) for each in (parents, readers))
        edges, canvas = edges[:MAX_COLUMN_EDGES], Canvas(page.id)
        own = [*page.columns, *(edge.target_column for edge in edges if edge.target_column)]
        canvas.box(page.id, page.name, {name: name for name in own}, page, True)
        for key in near:
            rows = {name: name for e in edges if e.source == key and (name := e.source_column)}
            canvas.box(key, self.report.names[key], rows, self.report.pages.get(key))
            if not rows:
                canvas.arrow((key, None), (page.id, None))
        for edge in edges:
            ends = (edge.source, edge.source_column), (edge.target, edge.target_column)
            canvas.arrow(*ends, look="solid" if edge.kind == "value" else "dotted")
        for key in readers[:MAX_TABLES]:
            reader = self.report.pages.get(key) or self.report.exposures.get(key)
            canvas.box(key, self.report.names[key], {}, reader)
            canvas.arrow((page.id, None), (key, None))
        note = f"{hidden} more arrows are not drawn. Choose a column to list all of its own."
        return Drawing(canvas.svg(), note if hidden else "")


def _columns_at(join: Join, key: str) -> list[str]:
    child = join["columns"] if join["child"] == key else []
    return child + (join["parent_columns"] if join["parent"] == key else [])
