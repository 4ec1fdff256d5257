"""Lineage as a Mermaid flowchart. A dotted arrow only decides rows."""

from dbt_dex.report.graph import LineageGraph

MAX_EDGES, MAX_CHARACTERS = 500, 50_000
"""Mermaid's default `maxEdges`."""
_ARROWS = {"table": "-->", "value": "-->", "rows": "-.->", "unpack": "-->|unpacked|"}
_PII_STYLE = "  classDef pii stroke:#c62828,stroke-width:3px"


def table_flowchart(graph: LineageGraph) -> str:
    ids = {node: f"t{place}" for place, node in enumerate(graph.tables)}
    lines = ["flowchart LR"]
    for node, table in graph.tables.items():
        pii = any(column.pii for column in table.columns.values())
        lines.append(f"  {ids[node]}{_box(f'{table.label} ({table.materialized})', pii)}")
    kinds: dict[tuple[str, str], set[str]] = {}
    for edge in graph.edges:
        kinds.setdefault((edge.source, edge.target), set()).add(edge.kind)
    for (source, target), found in kinds.items():
        arrow = _ARROWS["rows" if found - {"table"} == {"rows"} else "table"]
        lines.append(f"  {ids[source]} {arrow} {ids[target]}")
    return "\n".join([*lines, _PII_STYLE])


def column_flowchart(graph: LineageGraph) -> str:
    ids: dict[tuple[str, str | None], str] = {}
    lines = ["flowchart LR"]
    for place, (node, table) in enumerate(graph.tables.items()):
        ids[node, None] = f"t{place}"
        if not table.columns:
            lines.append(f"  t{place}{_box(table.label, False)}")
            continue
        lines.append(f"  subgraph t{place}{_box(table.label, False)}")
        for number, (name, column) in enumerate(table.columns.items()):
            ids[node, name] = f"t{place}c{number}"
            lines.append(f"    {ids[node, name]}{_box(name, bool(column.pii))}")
        lines.append("  end")
    lines += [
        f"  {ids[e.source, e.source_column]} {_ARROWS[e.kind]} {ids[e.target, e.target_column]}"
        for e in graph.edges
    ]
    return "\n".join([*lines, _PII_STYLE])


def _box(label: str, pii: bool) -> str:
    """Anything that Mermaid, Markdown or HTML could act on is written as an entity code."""
    text = "".join(c if c.isalnum() or c in " _.()" else f"#{ord(c)};" for c in label)
    return f'["{text.strip() or "#32;"}"]' + (":::pii" if pii else "")


def too_large(mermaid: str, edges: int) -> list[str]:
    """A note, if Mermaid will not draw this with its default limits."""
    if edges > MAX_EDGES:
        return [f"Mermaid draws {MAX_EDGES} edges by default, and this has {edges:,}."]
    if len(mermaid) > MAX_CHARACTERS:
        return [f"Mermaid draws {MAX_CHARACTERS:,} characters by default, and this has more."]
    return []
