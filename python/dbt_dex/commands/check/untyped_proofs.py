"""Prove edits the same on all data, assuming no test and no type of any column."""

import re
from dataclasses import dataclass

from dbt_dex.built.knowledge import HOLD_THEIR_SELECT
from dbt_dex.built.written import WrittenKnowledge
from dbt_dex.changes.edits import BUILT, Edits
from dbt_dex.changes.outside import OutsideEdits
from dbt_dex.commands.check.refactoring import Refactorings
from dbt_dex.core.errors import CompileError
from dbt_dex.core.phrases import short_name, some
from dbt_dex.measure.diff.proofs import by_target
from dbt_dex.project.macro_calls import tags
from dbt_dex.project.manifest import Node
from dbt_dex.semantics.equivalence import prove_equal
from dbt_dex.sql.parse import NotUnderstood

_READS_TARGET = re.compile(r"\btarget\b(?!\s*\.\s*type\b)")


@dataclass
class UntypedProver:
    """A model is proven only if all that it reads is unchanged or proven too."""

    edits: Edits
    refactorings: Refactorings
    knowledge: WrittenKnowledge

    def obstacles(self) -> dict[str, str | None]:
        """For each edited model that is not new, why it is not proven. None if it is."""
        edits, project = self.edits, self.edits.after
        outside = OutsideEdits(edits, self.knowledge.dialect).reasons
        edited = {key for key, node in project.nodes.items() if edits.why(node)} | outside.keys()
        found: dict[str, str | None] = {}
        differing: set[str] = set()
        for node in project.relations(project.graph.in_order(project.hops(edited))):
            above = [short_name(key) for key in node.parents if key in differing]
            obstacle = f"it reads {some(above, 3)}, which may differ" if above else None
            if node.id in edited:
                obstacle = obstacle or outside.get(node.id) or self._obstacle(node)
                if node.kind in BUILT and node.id in edits.old:
                    found[node.id] = obstacle
            if obstacle:
                differing.add(node.id)
        return found

    def _obstacle(self, node: Node) -> str | None:
        edits, old = self.edits, self.edits.old.get(node.id)
        if not old:
            return "it is new"
        if node.kind != "model" or node.materialized not in HOLD_THEIR_SELECT:
            return "its rows do not follow from its SQL alone"
        if edits.was.knows_command(old) or edits.now.knows_command(node):
            return "its SQL depends on flags.WHICH"
        was, now = edits.was.code(old), edits.now.code(node)
        is_jinja_edited = tags(was) != tags(now) and _READS_TARGET.search(tags(was) + tags(now))
        if is_jinja_edited or by_target(was) != by_target(now):  # this target is a stand-in
            return "what it does on another target may have been edited"
        try:
            self._prove(node)
        except (NotUnderstood, CompileError) as error:
            return str(error)
        return None

    def _prove(self, node: Node) -> None:
        """Raises NotUnderstood or CompileError."""
        knowledge, dialect = self.knowledge, self.knowledge.dialect
        after = knowledge.bound(knowledge.project.nodes[node.id])
        if not self.edits.old[node.id].compiled_code:
            raise NotUnderstood("its earlier SQL cannot be compiled here")
        before = self.refactorings.as_it_was(node.id)
        after.require_closed()
        if before.query.named_selects != after.query.named_selects:
            raise NotUnderstood("its columns differ")
        tables = knowledge.untyped_tables(before, after)
        proof = prove_equal(before.query, after.query, tables, dialect)
        if not proof.is_proven:
            raise NotUnderstood(proof.obstacle or "no proof was found")
