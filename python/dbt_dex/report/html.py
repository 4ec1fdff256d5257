"""The report: one HTML file that needs no network."""

import base64
import gzip
import hashlib
from collections import defaultdict
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from dbt_dex.report.drawings import Drawings, link
from dbt_dex.report.pages import Book, Page, level, levels, when


def html_report(book: Book) -> str:
    template, style, script = (
        files("dbt_dex.report").joinpath("page", f"report.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"when": when, "level": level, "packed": _packed}
    return environment.from_string(template).render(
        book=book,
        levels=levels(book.findings),
        draw=Drawings(book),
        link=link,
        marks=_marks,
        graph=_graph(book),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _packed(svg: str) -> str:
    """A tenth of the size, and the browser unpacks only the drawing on show."""
    return base64.b64encode(gzip.compress(svg.encode(), mtime=0)).decode()


def _marks(page: Page) -> dict[int, list[str]]:
    """Survivors by line. Line 0 has those that come from a macro, or lie past the file's end."""
    marks, length = defaultdict(list), len(page.sql.split("\n"))
    for mutant in page.survivors:
        line = mutant["line"] or 0
        marks[line if line <= length else 0].append(mutant["description"])
    return marks


def _graph(book: Book) -> dict[str, Any]:
    """Value edges between numbered nodes, for tracing a column through the whole project."""
    edges = [edge for edge in book.edges if edge.source_column and edge.target_column]
    keys = sorted({key for edge in edges for key in (edge.source, edge.target)})
    number = {key: index for index, key in enumerate(keys)}
    return {
        "nodes": [[key, book.names[key]] for key in keys],
        "edges": [
            [number[e.source], e.source_column, number[e.target], e.target_column] for e in edges
        ],
    }
