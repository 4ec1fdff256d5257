"""Pair each node with its baseline, and tell which ones were edited."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from dbt_dex.analysis.changes.allowed import plain
from dbt_dex.analysis.changes.inputs import Variables, changed_inputs, names_read, spoken
from dbt_dex.analysis.changes.literals import Literals
from dbt_dex.analysis.changes.templates import Templates, essence, is_builtin
from dbt_dex.analysis.lineage import Lineage
from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.state import edited_macros
from dbt_dex.sql.parse import INLINED

BUILT = ("model", "seed", "snapshot")
RECOMPILED = "compiles differently"
_COSMETIC = {"tags", "meta", "docs", "group", "access", "description", "schema", "database"}
CLOCK = re.compile(r"run_started_at|invocation_id|modules\.datetime")
MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.+]+)?|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")


def relation(node: Node) -> tuple[object, ...] | None:
    """Where a node is built, in terms that do not depend on the target."""
    if node.kind not in BUILT or node.materialized == "ephemeral":
        return None
    given = node.raw.get("unrendered_config") or {}

    def place(key: str) -> object:
        return given[key] if "target." in str(given.get(key)) else node.config.get(key) or None

    places = (place(f"target_{key}") or place(key) for key in ("database", "schema"))
    return *places, node.raw["alias"].lower()


class Edits:
    def __init__(self, before: Project, after: Project, variables: Variables, root: Path) -> None:
        self.root = root
        self.literals = Literals(Lineage(after, root).dialect, before, after)
        self.before = before = self.literals.linked(before)
        self.after = after = self.literals.linked(after)
        builders = {relation(node): node for node in before.of_kind(*BUILT) if relation(node)}
        self.old = {
            key: old
            for key, node in after.nodes.items()
            if (old := builders.get(relation(node)) or before.nodes.get(key))
        }
        """For each node, what built its relation in the baseline, or else its own earlier self."""
        self._inputs = cache(lambda package: changed_inputs(before, after, package))
        self.was = Templates(before, variables, lambda package: self._inputs(package) or set())
        self.now = Templates(after, variables, lambda _: set())
        self.why = cache(self._why)

    @cached_property
    def macros(self) -> set[str]:
        """The project's and packages' macros that were added, removed or changed."""
        edited = edited_macros(self.before, self.after)
        return {key for key in edited if not is_builtin(self.after, key)}

    @cached_property
    def same_target(self) -> bool:
        """Another target moves every model that has no schema of its own, or else every model."""
        kept = {
            node: all(old.raw.get(key) == node.raw.get(key) for key in ("database", "schema"))
            for node in self.after.of_kind("model", "seed")
            if (old := self.old.get(node.id)) and relation(old) == relation(node)
        }
        default = [same for node, same in kept.items() if not node.config.get("schema")]
        return any(default or kept.values()) or not kept

    @cached_property
    def _other_command(self) -> bool:
        return _was_run(self.before) != _was_run(self.after)

    def doubts(self) -> Iterator[str]:
        """What the baseline cannot tell, as notes."""
        if not self.same_target:
            yield "The baseline seems to be of another target, so databases and schemas may differ."
        if self.before.inputs is None:
            yield (
                "The baseline holds no variables, so a change of one shows only in compiled SQL,"
                " and an edit of a seed over 1 MB not at all. `snapshot` and `against` record both."
            )

    def variables_behind(self, node: Node) -> str:
        """In words, the variables that are or may be why its unedited SQL compiles differently."""
        if self.why(node) != RECOMPILED:
            return ""
        code = self.now.code(node)
        changed = self.inputs(node.package, code)
        return (
            spoken(names_read(code)).replace(", ", " or ") if changed is None else spoken(changed)
        )

    def reached(self) -> dict[str, int]:
        """The nodes that differ and all below them, with the distance."""
        return self.after.hops(key for key, node in self.after.nodes.items() if self.why(node))

    def incomparable(self, node: Node) -> bool:
        """Whether its SQL can differ only because one manifest is from a build."""
        return self._other_command and "flags.WHICH" in self.now.code(node)

    def inputs(self, package: str, text: str) -> set[str] | None:
        """The variables that Jinja reads and that changed. None if the baseline does not say."""
        read, changed = names_read(text), self._inputs(package)
        if changed is None:
            return None if read else set()
        return {name for name in changed if {name, f"{name.split()[0]} *"} & read}

    def _why(self, node: Node) -> str | None:
        """How the node itself differs from the baseline, or None."""
        old = self.before.nodes.get(node.id)
        if not old or self.old[node.id] is not old:
            return "new"
        if node.kind == "source":
            same = self.before.catalog.get(node.id) == self.after.catalog.get(node.id)
            return None if same else "changed in the catalog"
        # dbt takes no checksum of a large seed's contents.
        contents = [
            (p.inputs or {}).get("contents", {}).get(node.id) for p in (self.before, self.after)
        ]
        if _data(old) != _data(node) or (all(contents) and contents[0] != contents[1]):
            return "edited"
        if sql := self._sql_edit(old, node):
            return sql
        if _settings(old) != _settings(node) or relation(old) != relation(node):
            return "configured"
        return "repointed" if set(old.parents) != set(node.parents) else None

    def _sql_edit(self, old: Node, node: Node) -> str | None:
        code, texts = self.now.code(node), [n.raw.get("compiled_code") for n in (old, node)]
        earlier, later = (each.raw.get("raw_code") or "" for each in (old, node))
        if node.raw.get("language") == "python":
            return "edited" if earlier != later else None
        written = RECOMPILED if self.inputs(node.package, code) else None
        if earlier != later and essence(earlier) != essence(later):
            written = "edited"
        elif self.macros and self.was.essences(self.was.code(old)) != self.now.essences(code):
            written = "macro edited"
        if not all(texts):
            lost = texts[0] and node.kind in BUILT and node.materialized != "ephemeral"
            return written or ("no longer compiled" if lost else None)
        same = self._alike(str(texts[0]), str(texts[1]), code)
        if self.was.has_branches(old) or self.now.has_branches(node):
            return self._branch_edit(old, node, written, same)
        if "flags.WHICH" in code and (written or self._other_command):
            return written
        if same:
            return None
        return written or (None if "target." in code and not self.same_target else RECOMPILED)

    def _branch_edit(self, old: Node, node: Node, written: str | None, same: bool) -> str | None:
        """The two manifests may simply hold different sides of is_incremental()."""
        code = self.now.code(node)
        if not written and same and "incremental_code" not in old.raw.keys() & node.raw.keys():
            return None
        was, now = self.was.branches(old), self.now.branches(node)
        if was and now:
            if all(self._alike(a, b, code) for a, b in zip(was, now, strict=True)):
                return None
            inlines = any(INLINED in sql for sql in now)  # only dbt's rendering holds their SQL
            return written or (None if inlines or not self.same_target else RECOMPILED)
        if written or same or self.inputs(node.package, code) is not None:
            return written
        # A variable may have changed. The baseline shows it, unless it is just the other branch.
        sides = {str(n.raw.get("relation_name")) in n.raw["compiled_code"] for n in (old, node)}
        return RECOMPILED if now or (len(sides) == 1 and not self.incomparable(node)) else None

    def _alike(self, was: str, now: str, code: str) -> bool:
        if CLOCK.search(code):
            was, now = MOMENT.sub("", was), MOMENT.sub("", now)
        return self.was.tokens(was) == self.now.tokens(now)


def _was_run(project: Project) -> bool:
    """Whether the manifest is from `dbt run` or `dbt build`, and not from `dbt compile`."""
    return any(node.raw.get("build_path") for node in project.of_kind("model"))


def _data(node: Node) -> object:
    fields = ("given", "expect", "entities", "dimensions", "measures")
    return [
        node.raw.get(name) or None for name in (["checksum"] if node.kind == "seed" else fields)
    ]


def _settings(node: Node) -> object:
    config = {k: plain(f"config.{k}", v) for k, v in node.config.items() if k not in _COSMETIC}
    enforced = (config.pop("contract", None) or {}).get("enforced")
    terms = ("data_type", "constraints", "quote")
    promised = enforced and (
        {name: [each.get(term) or None for term in terms] for name, each in node.columns.items()},
        node.raw.get("constraints") or None,
    )
    read = (node.raw.get("meta"), node.config.get("meta")) if node.kind == "exposure" else None
    return {k: v for k, v in config.items() if v is not None}, promised or None, read
