"""Which nodes a change may reach, judged before anything is compiled."""

import re
from collections.abc import Container
from functools import cache
from typing import Any

from dbt_dex.changes.templates import Templates
from dbt_dex.core.memo import remembered
from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.variables import Variables, names_read

_reads_graph = remembered(re.compile(r"\bgraph\s*[.\[]").search)
"""Jinja that reads the graph may depend on any node."""
_SQL = ("raw_code", "depends_on", "columns", "fqn", "path", "test_metadata")
_PLACE = ("config", "relation_name", "alias")
_LINK = re.compile(r"\b(ref|source)\([^()]*\)")


def untouched(before: Project, after: Project, variables: Variables) -> dict[str, Any]:
    """Today's entries of the nodes that, with all above them, are as they were."""
    reached = after.hops(_differing(before, after, *_SQL, *_PLACE))
    return _entries(after, variables, reached)


def compiled_alike(before: Project, after: Project, variables: Variables) -> dict[str, Any]:
    """The same for the nodes that compile as they did: a parent's SQL counts only if inlined."""
    moved, edited = _differing(before, after, *_PLACE), _differing(before, after, *_SQL)
    seen = moved | set(filter(after.is_ephemeral, edited))
    below = after.graph.descendants(*seen, through=lambda k: k in seen or after.is_ephemeral(k))
    return _entries(after, variables, {*moved, *edited, *below})


def _differing(before: Project, after: Project, *terms: str) -> set[str]:
    return {
        key
        for key, node in after.nodes.items()
        if not (old := before.nodes.get(key))
        or any(old.raw.get(term) != node.raw.get(term) for term in terms)
    }


def _entries(project: Project, variables: Variables, left_out: Container[str]) -> dict[str, Any]:
    code = Templates(project, variables, lambda _: set()).code
    kept = (node for key, node in project.nodes.items() if key not in left_out)
    return {node.id: node.raw for node in kept if not _reads_graph(code(node))}


def affected_nodes(
    before: Project, after: Project, variables: Variables, kept: Container[str]
) -> set[str]:
    """The models that are not `kept`, and those that may name what changes without `ref`."""
    code = Templates(after, variables, lambda _: set()).code

    @cache
    def words(node: Node) -> set[str]:
        text, given = code(node), variables.of(node.package)
        text += str([given.get(name.partition(" ")[2]) for name in names_read(text)])
        return set(re.findall(r"\w+", _LINK.sub("", text).lower()))

    changed = {key for key in {*before.nodes, *after.nodes} if key not in kept}
    changed |= {seed.id for seed in after.of_kind("seed") if _may_have_changed(seed, before)}
    while True:
        reached = (after.nodes[key] for key in after.hops(changed) if key in after.nodes)
        aliases = {node.alias.lower() for node in reached if node.alias}
        readers = {node.id for node in after.of_kind("model") if aliases & words(node)}
        if readers <= changed:
            return {key for key in after.hops(changed) if not key.startswith("test.")}
        changed |= readers


def _may_have_changed(seed: Node, before: Project) -> bool:
    """Of a large seed, dbt keeps the path in place of a checksum."""
    old = before.nodes.get(seed.id)
    return (
        not old
        or old.raw["checksum"] != seed.raw["checksum"]
        or seed.raw["checksum"]["name"] == "path"
    )
