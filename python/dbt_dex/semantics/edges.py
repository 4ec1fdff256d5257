"""The edges into a node, and those that one column reaches.

For `select cents as amount from payments where is_settled` there is a `table` edge from `payments`,
a `value` edge from `cents` to `amount`, and a `rows` edge from `is_settled` to the whole model.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from dbt_dex.project.exposures import columns_read
from dbt_dex.project.manifest import Node
from dbt_dex.semantics.columns.shape import Origin
from dbt_dex.semantics.lineage import Lineage


class Arrow(NamedTuple):
    """An end with no column is the whole table."""

    source: str
    source_column: str | None
    target: str
    target_column: str | None
    kind: Literal["table", "value", "rows", "unpack"]


def relations_read(node: Node, lineage: Lineage) -> list[str]:
    return [parent.id for parent in lineage.project.relations(node.parents)]


def exposure_reads(exposure: Node, lineage: Lineage) -> list[tuple[str, str]]:
    """The listed columns that exist or may exist, as their relations spell them."""
    parents, found = relations_read(exposure, lineage), []
    for holder, name in columns_read(lineage.project, exposure):
        for parent in (key for key in parents if holder in (None, key)):
            fields = lineage.of(parent).fields
            names = [name] if fields is None else [each.name for each in fields]
            found += [(parent, each) for each in names if each.lower() == name.lower()]
    return list(dict.fromkeys(found))


def edges_into(node: Node, lineage: Lineage) -> list[Arrow]:
    edges = [
        Arrow(parent, None, node.id, None, "table") for parent in relations_read(node, lineage)
    ]
    if node.kind == "exposure":
        reads = exposure_reads(node, lineage)
        return edges + [Arrow(parent, name, node.id, name, "value") for parent, name in reads]

    def foreign(origins: Iterable[Origin]) -> list[Origin]:
        return sorted((each for each in origins if each.node != node.id), key=str)

    resolved = lineage.of(node.id)
    cells = set(resolved.pivot.unknown or ()) if resolved.pivot else set()
    edges += [Arrow(*origin, node.id, None, "value") for origin in foreign(cells)]
    for field in resolved.pivot.fields if resolved.pivot else resolved.fields or ():
        edges += [Arrow(*origin, node.id, field.name, "value") for origin in foreign(field.origins)]
    usage = resolved.usage
    unpacked = foreign(usage.unpacked - cells)
    edges += [Arrow(*o, node.id, None, "unpack") for o in unpacked if o.column]
    deciding = foreign(usage.row_origins - usage.unpacked - cells)
    return edges + [Arrow(*o, node.id, None, "rows") for o in deciding if o.column]


def follow(edges: list[Arrow], start: Origin, direction: str) -> list[Arrow]:
    """The edges on a path to or from a column. A path ends where it meets a whole table."""
    kept: set[Arrow] = set()
    for way in ("upstream", "downstream") if direction == "both" else (direction,):
        steps = defaultdict(list)
        for edge in edges:
            ends = [_key(edge.source, edge.source_column), _key(edge.target, edge.target_column)]
            near, far = ends if way == "downstream" else reversed(ends)
            if near.column:
                steps[near].append((edge, far))
        waiting = [_key(*start)]
        while waiting:
            for edge, far in steps.pop(waiting.pop(), []):
                kept.add(edge)
                waiting.append(far)
    return [edge for edge in edges if edge in kept]


def _key(node: str, column: str | None) -> Origin:
    return Origin(node, column and column.lower())
