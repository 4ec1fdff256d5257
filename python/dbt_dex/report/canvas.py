"""Tables and the arrows between their rows, as SVG. `page/report.css` gives the colours."""

from html import escape
from itertools import pairwise
from unicodedata import east_asian_width

from dbt_dex.report.layout import MARGIN, Box, Port, lay_out
from dbt_dex.report.pages import ExposurePage, Page, link

_CHARACTER_WIDTH = 7
_ROW_HEIGHT = 20
_BEND = 45
"""How far an arrow runs level before it turns."""

End = tuple[str, str | None]
"""The key of a box, and one of its rows or else its title."""


class Canvas:
    """One drawing. Boxes are numbered, so that a name stands only in an escaped label."""

    def __init__(self, start: str) -> None:
        self._start = start
        """The box to open on, where the whole is too small to read."""
        self._boxes: dict[Box, tuple[str, str]] = {}
        """The id and the rows of each."""
        self._ports: dict[End, Port] = {}
        self._arrows: list[tuple[Port, Port]] = []
        self._looks: list[tuple[str, str]] = []

    def box(
        self,
        key: str,
        title: str,
        rows: dict[str, str],
        page: Page | ExposurePage | None,
        centre: bool = False,
    ) -> None:
        box, cells = Box(max(map(_width, [title, *rows.values()]))), []
        entries: list[tuple[str | None, str]] = [(None, title), *rows.items()]
        for name, text in entries:
            if (end := (key, name and name.lower())) in self._ports:
                continue
            self._ports[end] = Port(box, box.height + _ROW_HEIGHT / 2)
            facts = page.columns.get(name or "") if isinstance(page, Page) else None
            kind = "pii" if facts and facts.pii else "plain"
            kind = kind if name else "centre" if centre else "name"
            cell = (
                f'<rect class="{kind}" y="{box.height}" width="100%" height="{_ROW_HEIGHT}"/>'
                f'<text x="8" y="{box.height + 14}">{_label(text)}</text>'
            )
            cells.append(f'<a href="{link(page.id, name)}">{cell}</a>' if page else cell)
            box.height += _ROW_HEIGHT
        if cells:
            name = "start" if key == self._start else f"n{len(self._boxes)}"
            self._boxes[box] = name, "".join(cells)

    def arrow(self, tail: End, head: End, look: str = "solid", tooltip: str = "") -> None:
        """`look` is `solid`, `dashed` or `dotted`, and may add `red`."""
        start, end = (self._ports[key, name and name.lower()] for key, name in (tail, head))
        self._arrows.append((start, end))
        self._looks.append((look, f"<title>{_label(tooltip)}</title>" if tooltip else ""))

    def svg(self) -> str:
        routes, parts = lay_out(list(self._boxes), self._arrows), []
        for (_, head), route, (look, title) in zip(self._arrows, routes, self._looks, strict=True):
            parts.append(f'<g class="edge {look}">{title}{_arrow(route, head)}</g>')
        for box, (name, cells) in self._boxes.items():
            rows = cells.replace('width="100%"', f'width="{box.width}"')
            place = f"translate({box.x} {box.y})"
            parts.append(f'<g class="node" id="{name}" transform="{place}">{rows}</g>')
        placed = [*self._boxes, *(stop.box for route in routes for stop in route)]
        width = max(box.x + box.width for box in placed) + _BEND
        height = max(box.y + box.height for box in placed) + MARGIN
        return f'<svg viewBox="0 0 {width} {height}">{"".join(parts)}</svg>'


def _arrow(route: list[Port], head: Port) -> str:
    first, last = route[0], route[-1]
    x, y = first.box.x + first.box.width, first.y
    line = f"M{x} {y}"
    if first.box is last.box:  # a table that refers to itself
        line += f"C{x + _BEND} {y - 8} {x + _BEND} {last.y + 8} {x} {last.y}"
    else:
        for left, right in pairwise(route):
            start, end = left.box.x + left.box.width, right.box.x
            line += f"H{start}C{start + _BEND} {left.y} {end - _BEND} {right.y} {end} {right.y}"
    is_backwards = head.box is first.box
    tip = f"M{x} {head.y}l7 -3v6z" if is_backwards else f"M{head.box.x} {head.y}l-7 -3v6z"
    return f'<path d="{line}"/><path class="tip" d="{tip}"/>'


def _width(text: str) -> int:
    return _CHARACTER_WIDTH * sum(2 if east_asian_width(c) in "WF" else 1 for c in text) + 16


def _label(text: str) -> str:
    return escape("".join(c if c.isprintable() else " " for c in text))
