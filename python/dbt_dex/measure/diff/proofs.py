"""Whether an edit gives the same rows on all data: a proof, a witness, or why there is neither."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache

from dbt_dex.built.knowledge import HOLD_THEIR_SELECT
from dbt_dex.built.redaction import READS_ROWS
from dbt_dex.changes.model_sql import AFTER, BEFORE, NotCompared
from dbt_dex.changes.outside import OutsideEdits
from dbt_dex.changes.settings import strategy
from dbt_dex.core.errors import CompileError, OverCap, QueryError
from dbt_dex.core.phrases import short_name, some
from dbt_dex.measure.comparison.names import ColumnNames
from dbt_dex.measure.diff.missing_tests import MissingTest, candidates
from dbt_dex.measure.diff.spans import SIDES, Span, Spans
from dbt_dex.measure.diff.versions import Version
from dbt_dex.project.manifest import Node
from dbt_dex.project.positions import SourceLines, source_text
from dbt_dex.project.relations import node_key
from dbt_dex.results.comparisons import EditWitness, ProofRecord
from dbt_dex.semantics.equivalence import Table, prove_equal
from dbt_dex.semantics.facts import Facts
from dbt_dex.sql.clauses import Clause, edited_clauses
from dbt_dex.sql.parse import NotUnderstood, parse, stored_name
from dbt_dex.witness.inputs import InputReader
from dbt_dex.witness.refutation import refute
from dbt_dex.witness.runner import Record

MOST_CLAUSES, MOST_TESTS = 6, 12
"""Each clause that may be to blame, and each test that may be missing, takes one more proof."""
_BY_TARGET = re.compile(
    r"(?s)\{%[-+]?\s*(?:el)?if\b[^%]*\btarget\s*\.\s*(?!type\b).*?\{%[-+]?\s*endif"
)


@dataclass
class Verdict:
    """What is known of one edit on all data."""

    span: Span
    columns: list[str]
    """Those that it speaks of: all that the model had."""
    assumes: list[str] | None = None
    """None unless it is proven."""
    obstacle: str | None = None
    witness: EditWitness | None = None
    failing: list[str] = field(default_factory=list)
    """The assumed tests that fail on today's data."""

    @property
    def is_proven(self) -> bool:
        return self.assumes is not None

    def doubted(self, obstacle: str) -> "Verdict":
        """A witness stands, whatever else may differ."""
        return self if self.witness else replace(self, assumes=None, obstacle=obstacle)

    def record(self) -> ProofRecord:
        return {
            "proof": "proven" if self.is_proven else "refuted" if self.witness else "unknown",
            "assumes": self.assumes or [],
            "witness": self.witness,
            "obstacle": None if self.witness else self.obstacle,
        }


@dataclass
class EditProver:
    """Puts each edit to the prover, and then to the search for rows that break it."""

    spans: Spans
    outside: OutsideEdits
    column_names: ColumnNames

    def __post_init__(self) -> None:
        self._versions, self._knowledge = self.spans.versions, self.spans.knowledge
        self._reader = InputReader(self._knowledge)
        self._passes = cache(self._test_passes)
        self._lock = threading.Lock()
        """Neither the solver nor what is known of the DAG may be used by two threads."""

    def prove(self, node: Node, before: Version, after: Version) -> Verdict | None:
        """None if a column is gone or has another type. It reads no row. Raises QueryError."""
        old, new = (self._versions.reading.types(each.rows) for each in (before, after))
        if not (before.text and after.text and old.items() <= new.items()):
            return None
        verdict = Verdict(Span(node, (before.text, after.text)), list(old))
        with self._attempt(verdict):
            verdict.span = self.spans.widened(verdict.span)
            try:
                verdict.assumes = self._whole(verdict.span, verdict.columns, {})
            except NotUnderstood:
                if (deeper := self.spans.deepened(verdict.span)) == verdict.span:
                    raise
                verdict.span = deeper
                verdict.assumes = self._whole(deeper, verdict.columns, {})
        return verdict

    def holds_today(self, verdict: Verdict) -> bool:
        """Whether it is proven, and each test that it assumes was run just now and passed."""
        results = {test: self._passes(test) for test in verdict.assumes or ()}
        verdict.failing = [test for test, passes in results.items() if passes is False]
        return verdict.is_proven and all(results.values())

    def refute(self, verdict: Verdict, left_out: list[str]) -> None:
        """Give an unproven verdict its witness, if one is found."""
        span, dialect = verdict.span, self._knowledge.dialect
        with self._attempt(verdict):
            if differing := self._differing_alone(verdict):
                raise NotUnderstood(f"its own edit is proven, but {differing} above it may differ")
            if self._may_hold_values(span):
                return
            columns = [stored_name(n, dialect) for n in verdict.columns if n not in left_out]
            before, after = self.spans.bound(span, tested=True)
            if not (found := refute(before, after, self._reader, columns=columns)):
                return
            clause, line = self._blamed(verdict)
            missing = self._missing_test(verdict, found.parents, clause)
            verdict.witness = {
                "node": span.node.id,
                "rule": "latent_change",
                "clause": clause.kind if clause else "edit",
                "line": line,
                "spans": sorted(filter(self._is_edited, span.inlined)),
                "parents": found.parents,
                "before": found.before,
                "after": found.after,
                "result": found.after,
                "referenced": found.referenced,
                "unchecked_tests": found.unchecked_tests,
                "clock": found.clock,
                "missing_test": missing.record if missing else None,
            }

    @contextmanager
    def _attempt(self, verdict: Verdict) -> Iterator[None]:
        """What stops it is the verdict's obstacle."""
        with self._lock:
            try:
                yield
            except (NotUnderstood, NotCompared, CompileError, QueryError, OverCap) as error:
                verdict.obstacle = str(error)
                if self._may_hold_values(verdict.span):
                    verdict.obstacle = "its SQL may hold what a macro read from the warehouse"

    def _whole(self, span: Span, columns: list[str], more: Mapping[str, Facts]) -> list[str]:
        """What it takes for the built model to be the same. Raises NotUnderstood."""
        self._require_sql_to_decide(span)
        assumes = self._equal(span, columns, more)
        if strategy(span.node) == "microbatch" and (assumes or span.inlined):
            raise NotUnderstood("each of its batches reads only a part of its parents")
        if branches := self._versions.sql.incremental(span.node.id):
            try:
                run = self.spans.widened(replace(span, texts=branches))
                assumes += self._equal(run, columns, more)
            except NotUnderstood as error:
                raise NotUnderstood(f"in an incremental run, {error}") from None
        return sorted({*assumes, *self.spans.inherited(self.spans.parents(span))})

    def _require_sql_to_decide(self, span: Span) -> None:
        """Raises NotUnderstood where equal SQL would not mean equal rows on other data."""
        edits, spans = self._versions.edits, self.spans
        if differing := [short_name(k) for k in spans.parents(span) if not spans.is_shared(k)]:
            raise NotUnderstood(f"it reads {some(differing, 3)}, which may differ")
        for node in map(spans.node, span.inlined):
            for each in filter(None, [node, self._versions.sql.old(node.id)]):
                if each.materialized not in HOLD_THEIR_SELECT:
                    raise NotUnderstood(
                        f"the change spans {each.name}, which is {each.materialized}"
                    )
            if node.id in edits.after.nodes and self.outside.alters_its_rows(node):
                raise NotUnderstood(f"the change spans {node.name}, whose hook may change rows")
        for key in (span.node.id, *span.inlined):
            old, new = self._versions.sql.old(key), edits.after.nodes.get(key)
            was, now = edits.was.code(old) if old else "", edits.now.code(new) if new else ""
            reads_rows = new and "rows" in self._knowledge.compiler.reads(key)
            if reads_rows or (READS_ROWS.search(was) and not READS_ROWS.search(now)):
                raise NotUnderstood(f"the Jinja of {short_name(key)} reads rows to write its SQL")
            if by_target(was) != by_target(now):
                raise NotUnderstood(f"what {short_name(key)} does on another target was edited")

    def _equal(self, span: Span, columns: list[str], more: Mapping[str, Facts]) -> list[str]:
        """The tests under which both queries are equal. Raises NotUnderstood."""
        spans, dialect, unaffected = self.spans, self._knowledge.dialect, self._versions.unaffected
        reshaped = [k for k in spans.parents(span) if k in spans.settled and k not in unaffected]
        if span.texts[BEFORE] == span.texts[AFTER] and not span.inlined and not reshaped:
            return []
        before, after = spans.bound(span)
        tables = {}
        for slot, (parent,) in after.parents.items():
            types = {stored_name(n, dialect): t for n, t in spans.types(parent.id, AFTER).items()}
            facts = self._knowledge.proven(parent)
            if parent.id == span.node.id:  # its stored rows may be older than its tests
                facts = Facts(is_collated=facts.is_collated)
            tables[slot] = Table(types, facts | more.get(parent.id, Facts()), node_key(parent))
        names = [stored_name(name, dialect) for name in columns]
        proof = prove_equal(before.query, after.query, tables, dialect, names)
        if not proof.is_proven:
            raise NotUnderstood(proof.obstacle or "no proof was found")
        return list(proof.assumes)

    def _is_equal(self, span: Span, columns: list[str]) -> bool:
        with suppress(NotUnderstood, NotCompared, QueryError):
            self._equal(span, columns, {})
            return True
        return False

    def _differing_alone(self, verdict: Verdict) -> str | None:
        """The edited models above, if only they could make this one differ."""
        span = verdict.span
        above = [short_name(key) for key in span.inlined if self._is_edited(key)]
        read = [set(self._versions.sql.slots.read_by(text)) for text in span.texts]
        if not above or read[BEFORE] != read[AFTER]:
            return None
        is_harmless = self._is_equal(replace(span, inlined={}), verdict.columns)
        return some(above, 3) if is_harmless else None

    def _blamed(self, verdict: Verdict) -> tuple[Clause | None, int | None]:
        """The first edited clause that is not proven harmless alone, and its line."""
        span, dialect = verdict.span, self._knowledge.dialect
        clauses = edited_clauses(*(parse(span.texts[side], dialect) for side in SIDES))
        if not clauses:
            return None, None

        def is_same(was: str, now: str) -> bool:
            with suppress(NotUnderstood, NotCompared):
                trial = self.spans.widened(replace(span, texts=(was, now)))
                return self._is_equal(trial, verdict.columns)
            return False

        old, new = span.texts
        tried = clauses[:MOST_CLAUSES] if clauses[1:] else []
        # Best is the one whose undoing is enough.
        sole = (c for c in tried if is_same(old, c.reverted().sql(dialect)))
        suspect = (c for c in tried if not is_same(old, c.applied().sql(dialect)))
        clause = next(sole, None) or next(suspect, None) or clauses[len(tried) % len(clauses)]
        source = source_text(self._versions.edits.root, span.node)
        return clause, SourceLines(source, new).of(clause.place)

    def _missing_test(
        self, verdict: Verdict, rows: Mapping[str, list[Record]], clause: Clause | None
    ) -> MissingTest | None:
        """One test that rules the witness out, and with which the edit is proven."""
        found = candidates(self.spans.bound(verdict.span), rows, clause.place if clause else None)
        for test in found[:MOST_TESTS]:
            with suppress(NotUnderstood):
                self._whole(verdict.span, verdict.columns, {test.record["node"]: test.facts})
                return test
        return None

    def _is_edited(self, key: str) -> bool:
        return not self.spans.is_shared(key) and self._versions.sql.is_edited(key)

    def _may_hold_values(self, span: Span) -> bool:
        keys = (span.node.id, *span.inlined)
        return any(self.column_names.may_hold_values(self.spans.node(key)) for key in keys)

    def _test_passes(self, key: str) -> bool | None:
        """Over today's SQL of any edited parent. None if it was not run, as for a constraint."""
        versions = self._versions
        if test := self._knowledge.project.nodes.get(key):
            with suppress(NotUnderstood, NotCompared, CompileError, QueryError, OverCap):
                failing = versions.computed(self.spans.test_text(test), lambda _: AFTER)
                if versions.budget.afford(key, failing.cells):
                    return not versions.reading.count(failing.rows, 1)
        return None


def by_target(code: str) -> set[str]:
    """The branches of Jinja that another target would take, and that no compiled SQL shows."""
    return {"".join(block.split()) for block in _BY_TARGET.findall(code)}
