"""What a change takes back of what the project said about its data: tests and constraints."""

from collections.abc import Mapping

from dbt_dex.project.manifest import RELATIONS, Node, Project

_STRICTNESS = ("severity", "where", "limit", "fail_calc", "warn_if", "error_if")


def less_tested(before: Project, after: Project, hops: Mapping[str, int]) -> set[str]:
    """The relations with a test that is gone, disabled or edited, or with other constraints.

    dbt counts none of them as modified, yet their readers may have relied on what is gone.
    """
    found = set()
    for old in before.of_kind("test", "unit_test"):
        new = after.nodes.get(old.id)
        if not new or hops.get(old.id) == 0 or _strictness(old) != _strictness(new):
            subject = before.subject(old) if old.test_name else None
            found.update([subject.id] if subject else old.parents)
    for old in before.of_kind(*RELATIONS):
        if (new := after.nodes.get(old.id)) and _declared(old) != _declared(new):
            found.add(old.id)
    return found & after.nodes.keys()


def _strictness(test: Node) -> list[str]:
    return [str(test.config.get(name)).lower() for name in _STRICTNESS]


def _declared(node: Node) -> object:
    """`meta` and tags count too, since they hold waivers and mark PII."""
    found = {}
    for name, entry in [("", node.raw), *node.columns.items()]:
        config = entry.get("config") or {}
        said = [entry.get("constraints"), entry.get("meta") or config.get("meta")]
        if name:
            said.append(entry.get("tags") or config.get("tags"))
        if any(said):
            found[name] = [each or None for each in said]
    return found
