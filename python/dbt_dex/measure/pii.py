"""PII flags, carried along the edges that feed a value.

A column's own PII flag comes from the stored map, or by its name if the map lacks the column.
Flags follow value edges, so `lower(email) as handle` is still an email in the mart.

Counts, conditions and the keys of a window carry no flag. A hash does. A waiver of the rule
`pii` stops a flag at that column. Without a map, a vague name such as `field_name` can raise a
weak flag, which travels like any other: read `confidence`.
"""

from dataclasses import dataclass

from sqlglot import exp

from dbt_dex.core.memo import remembered_tree
from dbt_dex.core.records import Flag
from dbt_dex.core.workspace import Workspace
from dbt_dex.measure.stored_map import Map
from dbt_dex.profiler.calls import Names, Waivers
from dbt_dex.project.exposures import columns_read
from dbt_dex.project.manifest import Node, Project
from dbt_dex.semantics.columns.shape import Field
from dbt_dex.semantics.edges import exposure_reads, relations_read
from dbt_dex.semantics.lineage import BuiltLineage, Lineage
from dbt_dex.sql.parse import shared_tree

Key = tuple[str, str]
"""A node's id and a column's name in lower case."""
_STAND_INS = {"number": "decimal", "time": "timestamp", "boolean": "boolean", "text": "text"}


class Carried(Flag):
    """A PII flag on one column, which may have come from a column upstream."""

    node: str
    column: str
    origin_node: str
    origin_column: str
    """Where the flag was raised."""


@dataclass(frozen=True)
class Pii:
    """Where PII is in a project, and which exposures show it."""

    columns: dict[Key, Carried]
    """A waived flag is listed, and goes no further."""
    exposures: dict[str, list[Carried]]
    """The unwaived flags of what each reads: its listed columns, or else all of its parents'."""
    excused: dict[Key, str]
    """The plain copies of columns whose flags are waived, with the reason."""


@dataclass(frozen=True)
class PiiTracer:
    """Follows each flag down the columns that its values feed."""

    workspace: Workspace
    names: Names
    waivers: Waivers

    def trace(self, project: Project, stored: Map | None) -> Pii:
        lineage = ValueLineage(project, self.workspace.root)
        return _propagate(project, lineage, _OwnFlags(self.names, project, stored), self.waivers)


def _propagate(project: Project, lineage: Lineage, own: "_OwnFlags", waivers: Waivers) -> Pii:
    flags: dict[Key, Carried | None] = {}
    excuses: dict[Key, str] = {}

    def settle(node: Node, name: str, field: Field | None = None) -> Carried | None:
        if (node.id, name.lower()) not in flags:
            origins = sorted(field.origins if field else (), key=str)
            found = [settle(project.nodes[n], c) for n, c in origins if c and n != node.id]
            candidates = [each for each in found if each and not each["waived"]]
            reasons = [each["waived"] for each in found if each]
            reasons += [excuses.get((n, c.lower())) for n, c in origins if c]
            if (
                field
                and field.copied
                and not candidates
                and (why := next(filter(None, reasons), None))
            ):
                excuses[node.id, name.lower()] = why
            elif flag := own.of(node, name, field):
                candidates.append(flag)
            best = max(candidates, key=lambda each: each["confidence"], default=None)
            if best:
                waived = waivers.pii_reason(node.id, name)
                best = {**best, "node": node.id, "column": name, "waived": waived}
            flags[node.id, name.lower()] = best
        return flags[node.id, name.lower()]

    for node in project.relations(project.graph.parents_first()):
        fields, pivot = lineage.of(node.id).fields, lineage.of(node.id).pivot
        for field in pivot.fields if pivot else fields or ():
            settle(node, field.name, field)
        for name in [*node.columns, *own.mapped_columns(node)] if fields is None else ():
            settle(node, name)

    exposures = {}
    for node in project.of_kind("exposure"):
        parents = relations_read(node, lineage)
        reads = exposure_reads(node, lineage)
        if not columns_read(project, node):
            reads = [key for key in flags if key[0] in parents]
        found = [settle(project.nodes[parent], name) for parent, name in reads]
        exposures[node.id] = [each for each in found if each and not each["waived"]]
    return Pii({key: flag for key, flag in flags.items() if flag}, exposures, excuses)


class ValueLineage(BuiltLineage):
    """Lineage without what reveals no value: counts, conditions and the keys of windows."""

    def tree(self, sql: str) -> exp.Query:
        return _without_opaque(sql, self.dialect)


@remembered_tree
def _without_opaque(sql: str, dialect: str | None) -> exp.Query:
    query = shared_tree(sql, dialect).copy()
    found = query.find_all(exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Predicate)
    opaque = [each for each in found if not isinstance(each.parent, exp.Pivot)]
    for window in list(query.find_all(exp.Window)):
        window.set("partition_by", None)
        window.set("order", None)
        window.set("spec", None)
    for each in opaque:
        outer: exp.Expr = each.parent if isinstance(each.parent, exp.Filter) else each
        outer = outer.parent if isinstance(outer.parent, exp.Window) else outer
        condition = isinstance(each, exp.Predicate)
        outer.replace(exp.false() if condition else exp.cast(exp.Literal.number(0), "bigint"))
    return query


class _OwnFlags:
    """The flag that a column earns by itself: the stored map's, or else by its name."""

    def __init__(self, names: Names, project: Project, stored: Map | None) -> None:
        self._names, self._project = names, project
        self._mapped = {
            node: {column["name"].lower(): column for column in obj["columns"]}
            for obj in (stored["objects"] if stored else [])
            for node in obj["nodes"]
        }

    def mapped_columns(self, node: Node) -> list[str]:
        return [column["name"] for column in self._mapped.get(node.id, {}).values()]

    def of(self, node: Node, name: str, field: Field | None) -> Carried | None:
        mapped = self._mapped.get(node.id, {}).get(name.lower())
        flag = mapped["pii"] if mapped else self._by_name(node, name, field)
        if not flag:
            return None
        return Carried(
            category=flag["category"],
            confidence=flag["confidence"],
            basis=flag["basis"],
            waived=None,
            node=node.id,
            column=name,
            origin_node=node.id,
            origin_column=name,
        )

    def _by_name(self, node: Node, name: str, field: Field | None) -> Flag | None:
        kind = self._project.catalog.get(node.id, {}).get(name, "")
        if field and (field.type.known or not kind):
            kind = (
                field.type.name if field.type.known else _STAND_INS.get(field.type.family or "", "")
            )
        return self._names.flag(node.name, name, kind)
