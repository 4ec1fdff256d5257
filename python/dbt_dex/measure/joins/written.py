"""The joins that the project's own SQL makes, followed down to the sources."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from sqlglot import exp

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.core.errors import CompileError
from dbt_dex.core.records import Object
from dbt_dex.measure.joins.edges import Candidate, Edge
from dbt_dex.project.manifest import Node
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import Root, outputs
from dbt_dex.sql.parse import NotUnderstood, conjuncts

WRITTEN = 0.95
End = tuple[Node, tuple[str, ...]]


@dataclass
class WrittenJoins:
    """Finds the joins of the map in the ON clauses of the models."""

    knowledge: Knowledge

    def among(self, objects: list[Object], chosen: set[str]) -> list[Candidate]:
        """Those that end at a proven key. Only models below the `chosen` objects are read."""
        project, built = self.knowledge.project, {n: o for o in objects for n in o["nodes"]}
        below = project.hops(key for key, obj in built.items() if obj["id"] in chosen)
        found: dict[object, Candidate] = {}
        for node in (project.nodes[key] for key in sorted(below)):
            if node.kind != "model" or not re.search(r"(?i)\bjoin\b", node.raw_code):
                continue
            for ends in (
                e for e in self._joins(node) if e[0][0].id in below or e[1][0].id in below
            ):
                chains = [[e for e in self._chain(end) if e[0].id in built] for end in ends]
                for place in (0, -1) if all(chains) else ():
                    sides = [(built[c[place][0].id], c[place][1]) for c in chains]
                    if edge := _directed(*sides) or _directed(*reversed(sides)):
                        found.setdefault(edge.identity, Candidate(edge, WRITTEN, "sql"))
        return list(found.values())

    def _joins(self, node: Node) -> Iterator[tuple[End, End]]:
        """The earlier relation comes first."""
        with suppress(NotUnderstood, CompileError):
            bound = self.knowledge.bound(node)
            for join in bound.query.find_all(exp.Join):
                pairs = defaultdict(list)
                for test in (c for c in conjuncts(join.args.get("on")) if isinstance(c, exp.EQ)):
                    sides = [_plain(test.left), _plain(test.right)]
                    sides.sort(key=lambda side: side.text("table") == join.this.alias_or_name)
                    one, other = (_root(bound, side) for side in sides)
                    if one and other and one != other:
                        pairs[one[0], other[0]].append((one[1], other[1]))
                for slots, columns in pairs.items():
                    left, right = zip(*columns, strict=True)
                    yield (bound.parents[slots[0]][0], left), (bound.parents[slots[1]][0], right)

    def _chain(self, end: End) -> Iterator[End]:
        """The relation, and each one upstream of which these columns are plain copies."""
        yield end
        with suppress(NotUnderstood, CompileError):
            while end[0].kind == "model":
                bound = self.knowledge.bound(end[0])
                values = (outputs(bound.query, name) for name in end[1])
                found = [_root(bound, each[0]) if len(each) == 1 else None for each in values]
                roots = [root for root in found if root]
                if len(roots) < len(found) or len({slot for slot, _ in roots}) != 1:
                    return
                yield (end := (bound.parents[roots[0][0]][0], tuple(name for _, name in roots)))


def _plain(value: exp.Expr) -> exp.Expr:
    while isinstance(value, exp.Cast | exp.Paren):
        value = value.this
    return value


def _root(bound: BoundModel, value: exp.Expr) -> Root | None:
    root = bound.origins.only_root(value)
    return root if root and root[0] in bound.parents else None


def _directed(
    child: tuple[Object, tuple[str, ...]], parent: tuple[Object, tuple[str, ...]]
) -> Edge | None:
    """Of a one-to-one join, the side with fewer rows is the child."""
    spellings = [{c["name"].lower(): c["name"] for c in o["columns"]} for o, _ in (child, parent)]
    pairs = {
        spellings[1].get(theirs.lower(), ""): spellings[0].get(ours.lower(), "")
        for ours, theirs in zip(child[1], parent[1], strict=True)
    }
    key = next((key for key in parent[0]["candidate_keys"] if set(key) <= pairs.keys()), None)
    if not key or not all(columns := tuple(pairs[name] for name in key)):
        return None
    if any(c["family"] == "nested" and c["name"] in columns for c in child[0]["columns"]):
        return None  # the join is to its elements
    is_unique = any(set(each) <= set(columns) for each in child[0]["candidate_keys"])
    is_larger = (child[0]["row_count"] or 0) > (parent[0]["row_count"] or 0)
    is_grain = list(columns) == child[0]["grain"] and key != parent[0]["grain"]
    if (is_unique and (is_larger or is_grain)) or (child[0] is parent[0] and list(columns) == key):
        return None
    return Edge(child[0]["id"], columns, parent[0]["id"], tuple(key))
