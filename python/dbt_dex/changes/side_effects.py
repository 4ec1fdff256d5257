"""What a changed hook or function may do to the nodes that read or call what it touches."""

import re
from collections.abc import Iterator
from functools import cache, cached_property

from dbt_dex.changes.edits import BUILT, Edits
from dbt_dex.changes.hooks import (
    UNKNOWN_VALUE,
    changed_hooks,
    hooks,
)
from dbt_dex.changes.statements import altered_name, is_harmless, is_rendered, statements
from dbt_dex.changes.templates import Templates
from dbt_dex.project.manifest import Node

ONLY_A_BUILD = "which only a build would run"
_FUNCTION_TERMS = ("raw_code", "arguments", "returns", "language", "config")


class SideEffects:
    """Follows each changed statement to the nodes that name what it alters."""

    def __init__(self, edits: Edits) -> None:
        self._edits = edits
        self._words = cache(self._words_of)

    def reasons(self) -> Iterator[tuple[str, str]]:
        """Each node's id, and why its rows may differ."""
        yield from self._functions()
        yield from self._node_hooks()
        yield from self._run_hooks("on-run-start")
        yield from self._run_hooks("on-run-end")

    def _functions(self) -> Iterator[tuple[str, str]]:
        """Those that dbt builds from the project's `functions` folder."""
        edits = self._edits
        old, new = (side.manifest.get("functions") or {} for side in (edits.before, edits.after))
        for key in sorted(old.keys() & new.keys()):
            code = new[key].get("raw_code") or ""
            if (
                any(
                    essentials(old[key].get(t)) != essentials(new[key].get(t))
                    for t in _FUNCTION_TERMS
                )
                or edits.was.essences(code) != edits.now.essences(code)
                or edits.inputs(new[key]["package_name"], edits.now.with_macros(code))
            ):
                definitions = [(f["name"].lower(), f.get("raw_code") or "") for f in new.values()]
                for user in self._users({new[key]["name"].lower()}, definitions):
                    yield user, f"it uses the function {new[key]['name']}, which changed"

    def _node_hooks(self) -> Iterator[tuple[str, str]]:
        """What a changed hook does to other nodes than its own."""
        edits = self._edits
        for node in edits.after.of_kind(*BUILT):
            old = [edits.old[node.id]] if node.id in edits.old else []
            for key, _ in changed_hooks(edits, node):
                changed = self.changed_statements(old, [node], key)
                changed = [sql for sql in changed if altered_name(sql) != node.name.lower()]
                yield from self._altered(changed, f"the `{key}` of {node.name}")

    def _run_hooks(self, when: str) -> Iterator[tuple[str, str]]:
        edits = self._edits
        old, new = (
            [node for node in side.of_kind("operation") if when in node.id]
            for side in (edits.before, edits.after)
        )
        hows = {node: how for node in new for _, how in changed_hooks(edits, node)}
        kept = {node.id for node in new if node not in hows}
        earlier = [node for node in old if node.id not in kept]
        changed = self.changed_statements(earlier, list(hows), "run hook")
        yield from self._altered(changed, f"an `{when}` hook")
        is_edited = len(earlier) != len(hows) or any(UNKNOWN_VALUE not in h for h in hows.values())
        if is_edited and None in map(altered_name, changed):
            reason = f"an `{when}` hook changed, and may alter any model"
            yield from ((node.id, reason) for node in edits.after.of_kind(*BUILT))

    def changed_statements(self, old: list[Node], new: list[Node], key: str) -> list[str]:
        """Of the statements in these nodes' hooks, those that may differ and may change rows."""
        rendered: tuple[list[str], list[str]] = [], []
        unknown: list[str] = []
        sides = (self._edits.was, old), (self._edits.now, new)
        for (side, nodes), known in zip(sides, rendered, strict=True):
            for node in nodes:
                texts = hooks(node).get(key, [])
                inputs = self._edits.inputs(node.package, side.with_macros("\n".join(texts)))
                is_known = inputs is not None and is_rendered(side, node, texts)
                (known if is_known else unknown).extend(_acting(side, node, key, is_known))
        was, now = rendered
        if was == now:
            return unknown
        return unknown + (sorted(set(was) ^ set(now)) or now)  # the order alone may differ

    def _altered(self, changed: list[str], hook: str) -> Iterator[tuple[str, str]]:
        for name in sorted(set(filter(None, map(altered_name, changed)))):
            for user in self._users({name}, self._definitions):
                yield user, f"{hook} may now do something else to {name}, {ONLY_A_BUILD}"

    @cached_property
    def _definitions(self) -> list[tuple[str, str]]:
        """The name and the statement of each thing that today's hooks make or write to."""
        side = self._edits.now
        nodes = side.project.of_kind("operation", *BUILT)
        found = (sql for node in nodes for key in hooks(node) for sql in _acting(side, node, key))
        return [(name, sql) for sql in found if (name := altered_name(sql))]

    def _users(self, names: set[str], definitions: list[tuple[str, str]]) -> list[str]:
        """The nodes that are or mention one of `names`, or a thing that is defined with one."""
        while more := {name for name, sql in definitions if names & _words(sql)} - names:
            names = names | more
        return [node.id for node in self._edits.after.of_kind(*BUILT) if names & self._words(node)]

    def _words_of(self, node: Node) -> set[str]:
        side = self._edits.now
        texts = [side.written(node), node.compiled_code]
        texts += [side.with_macros(text) for each in hooks(node).values() for text in each]
        for each in (node, *filter(None, map(side.project.nodes.get, node.parents))):
            texts += [each.id.rpartition(".")[2], each.relation_name]
        return _words(" ".join(texts))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w$]+", text.lower()))


def _acting(side: Templates, node: Node, key: str, renders: bool = True) -> list[str]:
    found = statements(side, node, hooks(node).get(key, []), renders)
    return [sql for sql in found if not is_harmless(sql)]


def essentials(value: object) -> object:
    """Without descriptions, and without what one version of dbt writes empty."""
    if isinstance(value, dict):
        kept = {
            k: essentials(v) for k, v in value.items() if k not in ("description", "meta", "tags")
        }
        return {k: v for k, v in kept.items() if v is not None} or None
    return [essentials(each) for each in value] or None if isinstance(value, list) else value
