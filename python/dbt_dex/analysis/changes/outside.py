"""Edits outside a model's SELECT that may change its rows, and that running it cannot show."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache, cached_property

from dbt_dex.analysis.changes.differences import follows_target
from dbt_dex.analysis.changes.edits import BUILT, RECOMPILED, Edits
from dbt_dex.analysis.changes.filters import Branches, filters
from dbt_dex.analysis.changes.hooks import (
    UNKNOWN_VALUE,
    changed_hooks,
    changed_properties,
    hooks,
    writes_anew,
)
from dbt_dex.analysis.changes.inputs import spoken
from dbt_dex.analysis.changes.settings import changed_settings, strategy
from dbt_dex.analysis.changes.statements import altered_name, is_harmless, is_rendered, statements
from dbt_dex.analysis.changes.templates import Templates
from dbt_dex.core.phrases import mentioned
from dbt_dex.project.manifest import Node
from dbt_dex.sql.parse import NotUnderstood

_ONLY_A_BUILD = "which only a build would run"
_FUNCTION_TERMS = ("raw_code", "arguments", "returns", "language", "config")


class OutsideEdits:
    """Each reason is worded to follow "Its rows were not compared:"."""

    def __init__(self, edits: Edits, dialect: str | None) -> None:
        self._edits, self._dialect = edits, dialect
        self._words = cache(self._words_of)
        self._machinery = cache(self._changed_machinery)

    @cached_property
    def reasons(self) -> dict[str, str]:
        """For each node whose rows such an edit may change directly, the first reason."""
        found: dict[str, str] = {}
        for node in self._edits.after.of_kind(*BUILT):
            if reason := self.in_its_build(node) or self._in_its_next_run(node):
                found[node.id] = reason
        runs = (*self._run_hooks("on-run-start"), *self._run_hooks("on-run-end"))
        for key, reason in (*self._sources(), *self._functions(), *self._side_effects(), *runs):
            found.setdefault(key, reason)
        return {key: reason for key, reason in found.items() if self._is_kept(key)}

    def _is_kept(self, key: str) -> bool:
        node = self._edits.after.nodes[key]
        return node.kind in BUILT and node.package != "dex" and key in self._edits.old

    def in_its_build(self, node: Node) -> str | None:
        """Why what turns the node's SELECT into its rows is not what it was."""
        edits = self._edits
        if not (old := edits.old.get(node.id)):
            return None
        for key, how in changed_hooks(edits, node):
            if self._changed_statements([old], [node], key):
                return f"its `{key}` {how}, and only a build would run it"
        if what := self._machinery(node.materialized, strategy(node), node.package):
            return f"dbt builds it with {what}, {_ONLY_A_BUILD}"
        code = edits.now.machinery(node.materialized, strategy(node))
        if read := changed_properties(old, node, code):
            return f"its materialization may read its {', '.join(read)}, which changed"
        return None

    def alters_its_rows(self, node: Node) -> bool:
        """Whether a hook or a materialization may store other rows than the SELECT gives."""
        texts = [text for each in hooks(node).values() for text in each]
        if not all(map(is_harmless, statements(self._edits.now, node, texts))):
            return True
        names = (key.split(".", 2)[2] for key in self._edits.now.own_macros)
        return any(name.startswith(f"materialization_{node.materialized}_") for name in names)

    def picks_rows_by(self, node: Node, columns: Iterable[str]) -> bool:
        """Whether what only an incremental run does may read one of these columns."""
        side = self._edits.now
        if not side.has_branches(node):
            return False
        both = side.branches(node)
        only = _difference(*map(side.tokens, both)) if both else side.code(node)
        return bool(mentioned(columns, only))

    def _changed_machinery(self, materialized: str, how: str, package: str) -> str | None:
        edits = self._edits
        was, now = (side.machinery_macros(materialized, how) for side in (edits.was, edits.now))
        if edited := sorted({key.split(".")[2] for key, _ in was.items() ^ now.items()}):
            return f"an edit of {', '.join(edited)}"
        code = edits.now.machinery(materialized, how)
        if changed := edits.inputs(package, code):
            return f"another value of {spoken(changed)}"
        return f"a variable {UNKNOWN_VALUE}" if changed is None else None

    def _in_its_next_run(self, node: Node) -> str | None:
        edits = self._edits
        if not (old := edits.old.get(node.id)):
            return None
        children = edits.after.children[node.id]
        feeds_batches = any(strategy(child) == "microbatch" for child in children)
        names = changed_settings(old, node, feeds_batches) if old.kind == node.kind else []
        names = [n for n in names if not follows_target(edits, f"config.{n}", old.raw, node.raw)]
        if names:
            return f"its config `{'`, `'.join(names)}` changed, and only a build would apply that"
        if writes_anew(edits, node):
            return f"its Jinja changed and may send a statement that writes, {_ONLY_A_BUILD}"
        if hidden := edits.hidden_variables(node):
            return f"it reads {spoken(hidden)}, {UNKNOWN_VALUE}; use `against` or `snapshot`"
        if node.kind == "snapshot" and edits.why(node) == RECOMPILED:
            return "it is a snapshot, whose rows do not follow from its SQL alone"
        if edits.why(node) and self._branch_changed(old, node):
            return "what it does in an incremental run changed, and only its full build can be run"
        return None

    def _branch_changed(self, old: Node, node: Node) -> bool:
        """False where an edit is to SQL that both branches share, and leaves the filter be."""
        edits = self._edits
        if not (edits.was.has_branches(old) or edits.now.has_branches(node)):
            return False
        was, now = edits.was.branches(old), edits.now.branches(node)
        if not (was and now):
            return edits.was.essences_of(old) != edits.now.essences_of(node) or bool(
                edits.variables_behind(node)
            )
        earlier = [edits.at_todays_time(a, b, old, node) for a, b in zip(was, now, strict=True)]
        before, after = [*map(edits.was.tokens, earlier)], [*map(edits.now.tokens, now)]
        if before[0] == after[0] or before == after:
            return before[1] != after[1]
        if _difference(*before) != _difference(*after):
            return True
        with suppress(NotUnderstood):
            first, second = filters(
                Branches(old, earlier, self._dialect), Branches(node, list(now), self._dialect)
            )
            return first != second
        return True

    def _sources(self) -> Iterator[tuple[str, str]]:
        edits = self._edits
        for source in edits.after.of_kind("source"):
            old, readers = edits.old.get(source.id, source), edits.after.children[source.id]
            feeds_batches = any(strategy(reader) == "microbatch" for reader in readers)
            names = set(changed_settings(old, source, feeds_batches)) - {"external_location"}
            was, now = _how_it_is_loaded(old), _how_it_is_loaded(source)
            names |= {name for name in was.keys() | now.keys() if was.get(name) != now.get(name)}
            reason = f"`{'`, `'.join(sorted(names))}` changed in its source {source.name}"
            yield from ((reader.id, reason) for reader in readers if names)

    def _functions(self) -> Iterator[tuple[str, str]]:
        """Those that dbt builds from the project's `functions` folder."""
        edits = self._edits
        old, new = (side.manifest.get("functions") or {} for side in (edits.before, edits.after))
        for key in sorted(old.keys() & new.keys()):
            code = new[key].get("raw_code") or ""
            if (
                any(_bare(old[key].get(t)) != _bare(new[key].get(t)) for t in _FUNCTION_TERMS)
                or edits.was.essences(code) != edits.now.essences(code)
                or edits.inputs(new[key]["package_name"], edits.now.with_macros(code))
            ):
                definitions = [(f["name"].lower(), f.get("raw_code") or "") for f in new.values()]
                for user in self._users({new[key]["name"].lower()}, definitions):
                    yield user, f"it uses the function {new[key]['name']}, which changed"

    def _side_effects(self) -> Iterator[tuple[str, str]]:
        """What a changed hook does to other nodes than its own."""
        edits = self._edits
        for node in edits.after.of_kind(*BUILT):
            old = [edits.old[node.id]] if node.id in edits.old else []
            for key, _ in changed_hooks(edits, node):
                changed = self._changed_statements(old, [node], key)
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
        changed = self._changed_statements(earlier, list(hows), "run hook")
        yield from self._altered(changed, f"an `{when}` hook")
        is_edited = len(earlier) != len(hows) or any(UNKNOWN_VALUE not in h for h in hows.values())
        if is_edited and None in map(altered_name, changed):
            reason = f"an `{when}` hook changed, and may alter any model"
            yield from ((node.id, reason) for node in edits.after.of_kind(*BUILT))

    def _changed_statements(self, old: list[Node], new: list[Node], key: str) -> list[str]:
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
                yield user, f"{hook} may now do something else to {name}, {_ONLY_A_BUILD}"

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
        texts = [side.written(node), node.raw.get("compiled_code") or ""]
        texts += [side.with_macros(text) for each in hooks(node).values() for text in each]
        for each in (node, *filter(None, map(side.project.nodes.get, node.parents))):
            texts += [each.id.rpartition(".")[2], each.raw.get("relation_name") or ""]
        return _words(" ".join(texts))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w$]+", text.lower()))


def _acting(side: Templates, node: Node, key: str, renders: bool = True) -> list[str]:
    found = statements(side, node, hooks(node).get(key, []), renders)
    return [sql for sql in found if not is_harmless(sql)]


def _difference(full: list[str], incremental: list[str]) -> list[tuple[list[str], list[str]]]:
    edits = SequenceMatcher(None, full, incremental, autojunk=False).get_opcodes()
    return [(full[a:b], incremental[c:d]) for kind, a, b, c, d in edits if kind != "equal"]


def _how_it_is_loaded(source: Node) -> dict[str, object]:
    """dbt-duckdb hands all of `meta` to a plugin, and an external table has its columns."""
    meta = {
        **(source.raw.get("source_meta") or {}),
        **(source.raw.get("meta") or {}),
        **(source.config.get("meta") or {}),
    }
    found = meta if "plugin" in meta or "plugin" in source.config else {}
    if external := _bare(source.raw.get("external")):
        types = {name: each.get("data_type") for name, each in source.columns.items()}
        found |= {"external": external, "columns": types}
    return found


def _bare(value: object) -> object:
    """Without descriptions, and without what one version of dbt writes empty."""
    if isinstance(value, dict):
        kept = {k: _bare(v) for k, v in value.items() if k not in ("description", "meta", "tags")}
        return {k: v for k, v in kept.items() if v is not None} or None
    return [_bare(each) for each in value] or None if isinstance(value, list) else value
