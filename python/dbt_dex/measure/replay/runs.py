"""Have dbt render a model, its hooks and its configs over scratch tables."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.changes.hooks import hooks
from dbt_dex.semantics.hook_statements import HookFilter, UnsafeHook, retargeted
from dbt_dex.core.errors import CompileError, JinjaWrites
from dbt_dex.core.lab import Batch, Increment, Lab, Place
from dbt_dex.project.manifest import Node

_GRANT = re.compile(r"(?is)\s*(grant|revoke|analy[sz]e|vacuum|comment)\b[^;]*;?\s*\Z")
"""A hook that changes no row, whatever its Jinja gives."""


@dataclass
class Renderer:
    """Makes the runs of one model."""

    knowledge: Knowledge
    lab: Lab
    node: Node

    def __post_init__(self) -> None:
        self._compiler, self._hooks = self.knowledge.compiler, hooks(self.node)
        self._runs: dict[tuple[object, ...], Increment] = {}
        self.has_left_out_setting = False

    def refuse_writing_jinja(self, name: str) -> None:
        """Raises JinjaWrites if the incremental branch would send more than a SELECT itself."""
        try:
            self._compiler.as_built(self.node.raw, {self.node.id: self.lab.place(name)}, True)
        except JinjaWrites:
            raise
        except CompileError:
            return  # its run will say so

    def run(
        self, name: str, parents: Mapping[str, Place], is_later: bool, batch: Batch | None = None
    ) -> Increment:
        """A run on the scratch table `name`. Raises CompileError or NotUnderstood."""
        key = (name, is_later, batch, *parents)
        if key not in self._runs or self._compiler.reads(self.node.id):
            places = {**parents, self.node.id: self.lab.model_place(self.node.id, name, batch)}
            self._runs[key] = self._render(name, places, is_later, batch)
        return self._runs[key]

    def _render(
        self, name: str, places: Mapping[str, Place], is_later: bool, batch: Batch | None
    ) -> Increment:
        node, sql = self.node, self._compiler.variant(self.node.raw, places, is_later)

        def moved(text: str) -> str:
            return retargeted(text, node.raw["schema"], node.alias, self.lab.relation(name), name)

        stated = node.config.get("predicates") or node.config.get("incremental_predicates") or []
        predicates = list(map(moved, [stated] if isinstance(stated, str) else stated))
        header = moved("\n;".join(self._hooks.get("sql_header", [])))
        before, after = (self._hook(kind, places, is_later) for kind in ("pre-hook", "post-hook"))
        chosen = HookFilter(
            self.lab.place(name), self.knowledge.dialect, [sql, before, header, after]
        )
        run = Increment(
            sql,
            is_later,
            predicates,
            batch,
            before=chosen.runnable(before, is_later),
            header=chosen.runnable(header, is_later),
            after=chosen.runnable(after, True),
        )
        self.has_left_out_setting |= chosen.has_left_out_setting
        return run

    def _hook(self, kind: str, places: Mapping[str, Place], is_later: bool) -> str:
        found = []
        for text in self._hooks.get(kind, []):
            try:
                entry = {**self.node.raw, "raw_code": text}
                found.append(
                    self._compiler.as_built(entry, places, is_later) if "{" in text else text
                )
            except CompileError:
                if not _GRANT.match(text):
                    raise UnsafeHook from None
        return "\n;".join(found)
