"""Pair each node with its baseline, and tell which ones were edited."""

from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from dbt_dex.changes.allowed import plain
from dbt_dex.changes.clock import CLOCK, CLOCK_ARITHMETIC, Clock
from dbt_dex.changes.inputs import changed_inputs, spoken
from dbt_dex.changes.literals import Literals
from dbt_dex.changes.templates import Templates, essence, is_builtin
from dbt_dex.project.macro_calls import tags
from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.seeds import SeedColumn, seed_columns
from dbt_dex.project.state import edited_macros
from dbt_dex.project.variables import Variables, names_read
from dbt_dex.semantics.lineage import Lineage
from dbt_dex.sql.parse import INLINED

BUILT = ("model", "seed", "snapshot")
RECOMPILED = "compiles differently"
UNCHECKED = "may be edited"
AS_BUILT = "dex_as_built"
"""The key that marks an entry whose SQL was rendered as for `dbt build`."""
_COSMETIC = {"tags", "meta", "docs", "group", "access", "description", "schema", "database"}


def relation(node: Node) -> tuple[object, ...] | None:
    """Where a node is built, in terms that do not depend on the target."""
    if node.kind not in BUILT or node.materialized == "ephemeral":
        return None
    given = node.raw.get("unrendered_config") or {}

    def place(key: str) -> object:
        return given[key] if "target." in str(given.get(key)) else node.config.get(key) or None

    places = (place(f"target_{key}") or place(key) for key in ("database", "schema"))
    return *places, node.alias.lower()


class Edits:
    """The differences between a baseline and the project, node by node."""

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
        self.clock = Clock(before, after)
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

    def doubts(self) -> Iterator[str]:
        """What the baseline cannot tell, as notes."""
        if not self.same_target:
            yield "The baseline seems to be of another target, so databases and schemas may differ."
        if self.before.inputs is None:
            yield (
                "The baseline holds no variables, so each that its SQL does not show may have"
                " changed, as may a seed over 1 MB. `snapshot` and `against` record both."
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
        old = self.old.get(node.id)
        is_other = bool(old and is_as_built(self.before, old) != is_as_built(self.after, node))
        return is_other and self.now.knows_command(node)

    def are_as_built(self, node: Node) -> bool:
        """Whether each side that has the node holds its SQL as a build renders it."""
        old = self.old.get(node.id)
        return is_as_built(self.after, node) and (not old or is_as_built(self.before, old))

    def hidden_variables(self, node: Node) -> set[str]:
        """The variables that a model reads, whose earlier values nothing in the baseline tells."""
        old = self.old.get(node.id)
        if not old or node.kind != "model" or self.before.inputs is not None:
            return set()
        names = names_read(self.was.code(old)) & names_read(self.now.code(node))
        if not names or not old.compiled_code:
            return names
        if self.now.knows_command(node) and not self.are_as_built(node):
            return names
        if not self.was.has_branches(old) or "incremental_code" in old.raw:
            return set()
        both = self.was.branches(old)
        if not both:
            return names
        held = self.was.tokens(old.compiled_code)
        end = self.was.tokens(both[1])[1:]
        is_incremental = held[-len(end) :] == end
        return {
            name
            for name in names
            if not self.was.shows(old, name, is_incremental)
            and not (is_incremental and self.was.shows(old, name, False) is False)
        }

    def earlier_columns(self, seed: Node) -> dict[str, SeedColumn] | None:
        """What the baseline tells of the values in a seed's file."""
        old = self.old.get(seed.id)
        if not old or old.kind != "seed":
            return None
        saved = (self.before.inputs or {}).get("seeds", {}).get(old.id)
        return saved or seed_columns(old, self.before.seed_texts.get(old.id))

    def reads_clock(self, side: Templates, node: Node) -> bool:
        return bool(CLOCK.search(tags(side.written(node))))

    def at_todays_time(self, was: str, now: str, old: Node, node: Node) -> str:
        """The baseline's SQL with today's value wherever Jinja wrote the clock or the run's id."""
        if not self.reads_clock(self.was, old):
            return was
        code = self.was.code(old)
        is_edited = self.inputs(old.package, code) or tags(code) != tags(self.now.code(node))
        if is_edited and CLOCK_ARITHMETIC.search(code):  # an edit of minutes would pass for a delay
            return was
        return self.clock.moved_to_today(was, now, code + self.now.written(node))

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
        if node.kind == "seed" and node.raw["checksum"]["name"] == "path" and not all(contents):
            return UNCHECKED
        if sql := self._sql_edit(old, node):
            return sql
        if _settings(old) != _settings(node) or relation(old) != relation(node):
            return "configured"
        return "repointed" if set(old.parents) != set(node.parents) else None

    def _sql_edit(self, old: Node, node: Node) -> str | None:
        code, texts = self.now.code(node), [n.compiled_code for n in (old, node)]
        earlier, later = (each.raw_code for each in (old, node))
        if node.language == "python":
            return "edited" if earlier != later else None
        written = RECOMPILED if self.inputs(node.package, code) else None
        if earlier != later and essence(earlier) != essence(later):
            written = "edited"
        elif self.macros and self.was.essences(self.was.code(old)) != self.now.essences(code):
            written = "macro edited"
        if not all(texts):
            lost = texts[0] and node.kind in BUILT and node.materialized != "ephemeral"
            return written or ("no longer compiled" if lost else None)
        if written and self.reads_clock(self.now, node):  # the clock may have undone the edit
            return written
        same = self._alike(str(texts[0]), str(texts[1]), old, node)
        if self.was.has_branches(old) or self.now.has_branches(node):
            return self._branch_edit(old, node, written, same)
        if self.now.knows_command(node) and (written or self.incomparable(node)):
            return written
        if same:
            return None
        is_targets = "target." in code and not self.same_target
        return written or (None if is_targets and self._has_same_inputs(node) else RECOMPILED)

    def _has_same_inputs(self, node: Node) -> bool:
        return self.inputs(node.package, self.now.code(node)) == set()

    def _branch_edit(self, old: Node, node: Node, written: str | None, same: bool) -> str | None:
        """The two manifests may simply hold different sides of is_incremental()."""
        code = self.now.code(node)
        if not written and same and "incremental_code" not in old.raw.keys() & node.raw.keys():
            return None
        was, now = self.was.branches(old), self.now.branches(node)
        if was and now:
            if all(self._alike(a, b, old, node) for a, b in zip(was, now, strict=True)):
                return None
            inlines = any(INLINED in sql for sql in now)  # only dbt's rendering holds their SQL
            return written or (None if inlines or not self.same_target else RECOMPILED)
        if written or same or self.inputs(node.package, code) is not None:
            return written
        # A variable may have changed. The baseline shows it, unless it is just the other branch.
        sides = {str(n.relation_name) in n.compiled_code for n in (old, node)}
        return RECOMPILED if now or (len(sides) == 1 and not self.incomparable(node)) else None

    def _alike(self, was: str, now: str, old: Node, node: Node) -> bool:
        tokens = self.now.tokens(now)
        if self.was.tokens(was) == tokens:
            return True
        return self.was.tokens(self.at_todays_time(was, now, old, node)) == tokens


def is_as_built(project: Project, node: Node) -> bool:
    """Whether its SQL is what `dbt run` or `dbt build` renders, and not `dbt compile`."""
    if node.materialized == "ephemeral" and node.compiled_code:  # no run writes it
        was_run = any(each.raw.get("build_path") for each in project.of_kind("model"))
        return was_run or AS_BUILT in node.raw
    return bool(node.raw.get("build_path") or node.raw.get(AS_BUILT))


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
        node.constraints or None,
    )
    read = (node.raw.get("meta"), node.config.get("meta")) if node.kind == "exposure" else None
    return {k: v for k, v in config.items() if v is not None}, promised or None, read
