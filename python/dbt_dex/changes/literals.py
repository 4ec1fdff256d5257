"""Readers that name a relation without `ref`, so that dbt's graph lacks the edge."""

import re
from collections import defaultdict
from functools import cache

from sqlglot import exp

from dbt_dex.changes.templates import DOTTED
from dbt_dex.core.memo import remembered
from dbt_dex.project.graph import Graph
from dbt_dex.project.manifest import RELATIONS, Node, Project
from dbt_dex.project.relations import node_key
from dbt_dex.sql.parse import (
    INLINED,
    NotUnderstood,
    inlined_model,
    relation_key,
    shared_tree,
)

_CANDIDATE = re.compile(rf"""(?i)({DOTTED})|(?:\bfrom\s|\bjoin\s|,)\s*["`]?(\w+)(?!\w|["`]?\.)""")


@remembered
def _candidates(sql: str) -> frozenset[str]:
    """What may name a relation. Most SQL is the same on both sides, so it is searched once."""
    ctes = re.findall(r"""\b(\w+)["`]?\s+as\s*\(""", sql.lower())
    names = (re.sub('["`]', "", a or b).lower() for a, b in set(_CANDIDATE.findall(sql)))
    return frozenset(names).difference(ctes)


class Literals:
    """The baseline's names count too: a literal name does not follow the target."""

    def __init__(self, dialect: str | None, *projects: Project) -> None:
        self._dialect = dialect
        self._named: dict[str, set[str]] = defaultdict(set)
        for node in (node for project in projects for node in project.of_kind(*RELATIONS)):
            parts = node_key(node).split(".") if node.relation_name else []
            for start in range(len(parts)):
                self._named[".".join(parts[start:])].add(node.id)

    def linked(self, project: Project) -> Project:
        """The project as if each such reader used `ref`."""
        nodes = dict(project.manifest["nodes"])
        graph = cache(lambda: Graph({key: node.parents for key, node in project.nodes.items()}))
        for node in project.of_kind("model", "snapshot", "test"):
            sql, read = self.spelled_out(project, node, node.compiled_code)
            if read and node.id in nodes:
                parents = node.parents + [key for key in read if graph().link(key, node.id)]
                depends = {**node.raw.get("depends_on", {}), "nodes": parents}
                nodes[node.id] = {**node.raw, "compiled_code": sql, "depends_on": depends}
        manifest = {**project.manifest, "nodes": nodes}
        linked = Project(manifest, project.catalog, project.seed_headers, project.inputs)
        linked.seed_texts = project.seed_texts
        return linked

    def spelled_out(self, project: Project, node: Node, sql: str) -> tuple[str, list[str]]:
        """The SQL with such names as `ref` would give them, and the nodes that they name."""
        known = {node_key(project.nodes[key]) for key in node.parents if key in project.nodes}
        if not (names := (self._named.keys() & _candidates(sql)) - known):
            return sql, []
        try:
            query = shared_tree(sql, self._dialect)
        except NotUnderstood:
            return sql, sorted(k for name in names for k in self._named[name] if k in project.nodes)
        read, spans = [], []
        for table in query.find_all(exp.Table):
            name, ends = relation_key(table), [part.meta for part in table.parts]
            keys = sorted(self._named[name] & project.nodes.keys()) if name in names else []
            if keys and all("start" in each for each in ends) and not inlined_model(table):
                read += keys
                spans.append((ends[0]["start"], ends[-1]["end"] + 1, project.nodes[keys[0]]))
        for start, end, named in sorted(spans, key=lambda span: -span[0]):
            sql = sql[:start] + (named.relation_name or sql[start:end]) + sql[end:]
        return sql, list(dict.fromkeys(read))

    def outside(self, sql: str) -> set[str]:
        """The relations that the SQL reads and that no node stands for."""
        try:
            query = shared_tree(sql, self._dialect)
        except NotUnderstood:
            return set()
        ctes = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
        tables = (t for t in query.find_all(exp.Table) if isinstance(t.this, exp.Identifier))
        aliases = {each.name.lower() for each in query.find_all(exp.TableAlias)}
        names = {relation_key(t) for t in tables if t.db.lower() not in aliases}
        return {n for n in names - ctes - self._named.keys() if not n.startswith(INLINED)}
