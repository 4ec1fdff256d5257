"""Place boxes in columns, so that arrows run from left to right and never behind a box.

This is Sugiyama's method. An arrow that skips a column gets an empty box there to pass through.
Sweeps to the right and back then move each box towards the rows that it is tied to.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import networkx as nx

MARGIN = 8
_BETWEEN_COLUMNS = 90
_BETWEEN_BOXES = 14
_SWEEPS = 4


@dataclass(eq=False)
class Box:
    """A rectangle, which `lay_out` gives its place."""

    width: float = 0
    height: float = 0
    x: float = 0
    y: float = 0
    column: int = 0
    ties: list[tuple[float, "Port"]] = field(default_factory=list, repr=False)
    """How far below its top an arrow meets it, and the arrow's next stop."""


class Port(NamedTuple):
    """Where an arrow meets a box: so far below its top."""

    box: Box
    down: float

    @property
    def y(self) -> float:
        return self.box.y + self.down


def lay_out(boxes: list[Box], arrows: list[tuple[Port, Port]]) -> list[list[Port]]:
    """Place the boxes, and return the stops of each arrow from its left end to its right."""
    _choose_columns(boxes, arrows)
    columns: list[list[Box]] = [[] for _ in range(max(box.column for box in boxes) + 1)]
    routes = [_route(*sorted(ends, key=lambda end: end.box.column)) for ends in arrows]
    for box in dict.fromkeys([*boxes, *(stop.box for route in routes for stop in route)]):
        columns[box.column].append(box)
    for column in columns:
        _stack(column, [0.0 for _ in column])
    for _ in range(_SWEEPS):
        for column in columns[1:]:
            _align(column, side=-1)
        for column in reversed(columns[:-1]):
            _align(column, side=1)
    for column in columns:
        _align(column, side=0)
    left, top = float(MARGIN), min(column[0].y for column in columns)
    for column in columns:
        width = max(box.width for box in column)
        for box in column:
            box.x, box.y, box.width = left, round(box.y - top) + MARGIN, width
        left += width + _BETWEEN_COLUMNS
    return routes


def _choose_columns(boxes: list[Box], arrows: list[tuple[Port, Port]]) -> None:
    graph = nx.DiGraph()
    graph.add_nodes_from(boxes)
    for tail, head in dict.fromkeys((tail.box, head.box) for tail, head in arrows):
        if not nx.has_path(graph, head, tail):  # an arrow that closes a cycle runs backwards
            graph.add_edge(tail, head)
    for number, generation in enumerate(nx.topological_generations(graph)):
        for box in generation:
            box.column = number
    for box in reversed(list(nx.topological_sort(graph))):
        if graph.out_degree(box) > graph.in_degree(box):  # then moving right shortens its arrows
            box.column = min(head.column for head in graph[box]) - 1


def _route(left: Port, right: Port) -> list[Port]:
    skipped = range(left.box.column + 1, right.box.column)
    stops = [left, *(Port(Box(column=number), 0) for number in skipped), right]
    for one, other in pairwise(stops):
        if one.box is not other.box:
            one.box.ties.append((one.down, other))
            other.box.ties.append((other.down, one))
    return stops


def _align(column: list[Box], side: int) -> None:
    """Level each box with its ties to the left (-1), to the right (1) or on both sides (0)."""

    def wanted(box: Box) -> float:
        ties = [tie for tie in box.ties if tie[1].box.column == box.column + side] or box.ties
        return fmean([port.y - down for down, port in ties] or [box.y])

    tops = {box: wanted(box) for box in column}
    column.sort(key=lambda box: tops[box] + box.height / 2)
    _stack(column, map(tops.__getitem__, column))


def _stack(column: list[Box], tops: Iterable[float]) -> None:
    """Keep the order. Boxes that would overlap move as one run, to the mean of what each wants."""
    runs: list[list[float]] = []
    above = 0.0
    for box, top in zip(column, tops, strict=True):
        box.y = above
        runs.append([top - above])
        while len(runs) > 1 and fmean(runs[-2]) > fmean(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
        above += box.height + _BETWEEN_BOXES
    shifts = [shift for run in runs for shift in [fmean(run)] * len(run)]
    for box, shift in zip(column, shifts, strict=True):
        box.y += shift
