"""The tables and refs around a set of edges."""

from collections import Counter
from dataclasses import replace

from dbt_dex.measure.pii import Pii
from dbt_dex.measure.stored_map import Map
from dbt_dex.project.exposures import owner
from dbt_dex.project.manifest import Node
from dbt_dex.report.graph import GraphColumn, GraphTable, Ref
from dbt_dex.semantics.columns.shape import Origin
from dbt_dex.semantics.edges import Arrow
from dbt_dex.semantics.lineage import Lineage


def ends(edges: list[Arrow]) -> list[Origin]:
    pairs = ((Origin(e.source, e.source_column), Origin(e.target, e.target_column)) for e in edges)
    return [end for pair in pairs for end in pair]


def tables(
    wanted: list[Origin], lineage: Lineage, pii: Pii, whole: bool, query: bool
) -> dict[str, GraphTable]:
    """A table for each node wanted, with the wanted columns or, if `whole`, all that are known."""
    columns: dict[str, list[str]] = {}
    for key, column in wanted:
        columns.setdefault(key, []).extend([column] if column else [])
    found = {}
    for key in sorted(columns):
        node = lineage.project.nodes[key]
        found[key] = _table(node, _columns(node, columns[key], lineage, pii, whole), lineage, query)
    # A source may name the relation of a seed or a model, and DBML declares a name once.
    uses = Counter((table.schema, table.name) for table in found.values())
    return {
        key: replace(table, name=key) if uses[table.schema, table.name] > 1 else table
        for key, table in found.items()
    }


def _table(
    node: Node, columns: dict[str, GraphColumn], lineage: Lineage, query: bool
) -> GraphTable:
    return GraphTable(
        schema=".".join(filter(None, [node.database, node.schema])) or "exposures",
        name=node.identifier or node.alias or node.name,
        label=node.id.split(".", 2)[2],
        materialized=node.materialized,
        description=node.description.strip(),
        owner=owner(node) or _meta_owner(node) or _group_owner(node, lineage),
        query=node.compiled_code.strip() if query else None,
        columns=columns,
    )


def _meta_owner(node: Node) -> str | None:
    own, older = (holder.get("meta") or {} for holder in (node.config, node.raw))
    given = own.get("owner") or older.get("owner")
    given = given.get("name") or given.get("email") if isinstance(given, dict) else given
    return ", ".join(map(str, given)) if isinstance(given, list) else str(given) if given else None


def _group_owner(node: Node, lineage: Lineage) -> str | None:
    name = node.config.get("group")
    groups = (lineage.project.manifest.get("groups") or {}).values()
    owners = (group["owner"].get("name") for group in groups if group["name"] == name)
    return next(owners, None) or name


def _columns(
    node: Node, wanted: list[str], lineage: Lineage, pii: Pii, whole: bool
) -> dict[str, GraphColumn]:
    fields = lineage.of(node.id).fields
    documented = {name.lower(): column for name, column in node.columns.items()}
    types = {name: column.get("data_type") for name, column in documented.items()}
    types |= {name.lower(): t for name, t in lineage.project.catalog.get(node.id, {}).items()}
    types |= {each.name.lower(): each.type.name for each in fields or () if each.type.known}
    known = [each.name for each in fields] if fields else list(node.columns)
    exposed = {flag["column"].lower(): flag for flag in pii.exposures.get(node.id, [])}
    if whole:
        wanted = [*known, *wanted, *(flag["column"] for flag in exposed.values())]

    def column(key: str) -> GraphColumn:
        flag = pii.columns.get((node.id, key)) or exposed.get(key)
        return GraphColumn(
            types.get(key),
            (documented.get(key, {}).get("description") or "").strip(),
            flag["category"] if flag and not flag["waived"] else None,
        )

    return {name: column(name.lower()) for name in dict.fromkeys(wanted)}


def refs(stored: Map | None, drawn: dict[str, GraphTable]) -> list[Ref]:
    """The map's joins whose tables and columns are all drawn, each once."""
    if not stored:
        return []
    nodes = {obj["id"]: obj["nodes"] for obj in stored["objects"]}

    def end(relation: str, columns: list[str]) -> tuple[str, tuple[str, ...]] | None:
        for node in (key for key in nodes.get(relation, []) if key in drawn):
            spelled = {name.lower(): name for name in drawn[node].columns}
            if all(name.lower() in spelled for name in columns):
                return node, tuple(spelled[name.lower()] for name in columns)
        return None

    found: dict[frozenset[object], Ref] = {}
    for join in stored["joins"]:
        child = end(join["child"], join["columns"])
        parent = end(join["parent"], join["parent_columns"])
        if child and parent:
            columns = frozenset((node, name) for node, names in (child, parent) for name in names)
            if len(columns) == len(child[1]) + len(parent[1]):  # DBML's ends share no column
                found.setdefault(columns, Ref(*child, *parent))
    return list(found.values())
