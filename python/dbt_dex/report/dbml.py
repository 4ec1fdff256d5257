"""Lineage as DBML. `Dep` blocks need @dbml/core 10 or later."""

from collections import defaultdict

from dbt_dex.report.graph import GraphColumn, GraphTable, LineageGraph
from dbt_dex.semantics.edges import Arrow

_COLORS = {
    "source": "#2e7d32",
    "seed": "#558b2f",
    "view": "#0277bd",
    "table": "#283593",
    "incremental": "#6a1b9a",
    "snapshot": "#ad1457",
    "exposure": "#ef6c00",
}
_GREY = "#757575"
_NOTES = {
    "value": "Feeds the value.",
    "rows": "Only decides the rows: a filter, a join or a grouping.",
    "unpack": "Unpacked into rows.",
}


def dbml(graph: LineageGraph) -> str:
    def end(node: str, column: str | None) -> str:
        return _table_name(graph.tables[node]) + ("" if column is None else f".{_name(column)}")

    def key(node: str, columns: tuple[str, ...]) -> str:
        return f"{end(node, None)}.({', '.join(map(_name, columns))})"

    blocks = [_table(table) for table in graph.tables.values()]
    blocks += [
        f"Ref: {key(ref.child, ref.columns)} > {key(ref.parent, ref.parent_columns)}"
        for ref in graph.refs
    ]
    # A block has one downstream table, and may not mix table edges with those that name a column.
    groups: dict[tuple[str, str], list[Arrow]] = defaultdict(list)
    for edge in graph.edges:
        groups[edge.target, edge.kind].append(edge)
    for (target, kind), edges in groups.items():
        lines = [
            f"{end(e.source, e.source_column)} -> {end(target, e.target_column)}" for e in edges
        ]
        blocks.append(_block("Dep", lines + _settings(graph.tables[target], kind)))
    return "\n\n".join(blocks)


def _table(table: GraphTable) -> str:
    lines = [_column(name, column) for name, column in table.columns.items()]
    lines = lines or ['"(columns unknown)" unknown']  # DBML has no table without a column
    if table.description:
        lines.append(f"Note: {_string(table.description)}")
    color = _COLORS.get(table.materialized, _GREY)
    return _block(f"Table {_table_name(table)} [headercolor: {color}]", lines)


def _column(name: str, column: GraphColumn) -> str:
    note = " ".join(filter(None, [column.pii and f"PII: {column.pii}.", column.description]))
    settings = f" [note: {_string(note)}]" if note else ""
    return f"{_name(name)} {_name(column.type or 'unknown')}{settings}"


def _settings(table: GraphTable, kind: str) -> list[str]:
    texts = {
        "note": _NOTES.get(kind, table.description),
        "materialized": table.materialized,
        "owner": table.owner,
        "query": table.query if kind == "table" else None,
    }
    color = _GREY if kind == "rows" else _COLORS.get(table.materialized, _GREY)
    return [f"color: {color}", *(f"{key}: {_string(text)}" for key, text in texts.items() if text)]


def _block(head: str, lines: list[str]) -> str:
    return "\n".join([f"{head} {{", *(f"  {line}" for line in lines), "}"])


def _table_name(table: GraphTable) -> str:
    return f"{_name(table.schema)}.{_name(table.name)}"


def _name(text: str) -> str:
    return '"' + _escaped(text, '"').replace("\n", "\\n") + '"'


def _string(text: str) -> str:
    quotes = "'''" if "\n" in text else "'"
    return quotes + _escaped(text, "'") + quotes


def _escaped(text: str, quote: str) -> str:
    text = text.replace("\\", "\\\\").replace(quote, "\\" + quote)
    return "".join(f"\\u{ord(c):04x}" if c < " " and c not in "\n\t" else c for c in text)
