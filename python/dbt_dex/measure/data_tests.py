"""Data tests that say it better than a fixture, because they also watch tomorrow's rows.

Each is a singular test, since dbt allows a model's generic tests in one YAML file only.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.core.errors import CompileError, QueryError
from dbt_dex.core.phrases import mentioned
from dbt_dex.mutation.mutant import Mutant
from dbt_dex.mutation.variant import Variant
from dbt_dex.project.manifest import Node
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.chain import follow
from dbt_dex.semantics.column_origins import outputs
from dbt_dex.semantics.facts import Facts, constants
from dbt_dex.sql.parse import NotUnderstood, bare_name
from dbt_dex.sql.spelling import joins_of
from dbt_dex.witness.stable import disturbances
from dbt_dex.witness.unit_tests import call_of

MODEL, PARENT = "dex_model", "dex_parent"
_COUNTED = f"select count(*) as n\nfrom {MODEL}\nhaving count(*) <> {{}}"


class Proposal(NamedTuple):
    """A data test that may hold of a model."""

    test: str
    """The generic test that says the same, if there is one."""
    arguments: dict[str, object]
    promise: str
    sql: str
    """Gives the failing rows of `MODEL`, beside `PARENT`."""
    parent: Node | None = None

    def bound(self, model: str, parent: str) -> str:
        return self.sql.replace(MODEL, model).replace(PARENT, parent)


@dataclass
class DataTests:
    """Proposes data tests, and tries them on today's rows."""

    knowledge: Knowledge

    def killing(
        self, node: Node, full: Variant, mutants: list[Mutant]
    ) -> list[tuple[Proposal, list[Mutant]]]:
        """Each passes on the model, and fails on its mutants on today's rows."""
        visible = [
            m for m in mutants if m.record["equivalence"] == "distinguishable" and not m.incremental
        ]
        proposals = []
        with suppress(NotUnderstood, CompileError):
            if visible and not self.knowledge.inherits_fetched(node):
                proposals = list(self._proposals(full, self.knowledge.bound(node)))
        hidden = {leaf.name.lower() for leaf in full.fetched}
        names = [name for name in hidden if not name.isdigit()]
        proposals = [each for each in proposals if not mentioned(names, each.sql)]
        proposals = [each for each in proposals if self._failing([each], full.sql) == [False]]
        kills: dict[int, list[Mutant]] = {}
        for mutant in visible if proposals else []:
            failing = self._failing(proposals, mutant.sql)
            if any(failing):
                kills.setdefault(failing.index(True), []).append(mutant)
        found = [(proposals[place], kills[place]) for place in sorted(kills)]
        nulls = [each for each in found if each[0].test == "not_null"]
        if not nulls[1:]:
            return found
        together = self._never_null([str(each.arguments["column_name"]) for each, _ in nulls])
        others = [each for each in found if each not in nulls]
        return [*others, (together, [mutant for _, own in nulls for mutant in own])]

    def _never_null(self, names: list[str]) -> Proposal:
        tests = "\n   or ".join(f"{self._name(name)} is null" for name in names)
        sql = f"select *\nfrom {MODEL}\nwhere {tests}"
        if names[1:]:
            return Proposal(
                "not_null", {"column_names": names}, "has no nulls in these columns", sql
            )
        return Proposal("not_null", {"column_name": names[0]}, f"always has {names[0]}", sql)

    def _failing(self, proposals: list[Proposal], sql: str) -> list[bool]:
        queries = [p.bound(MODEL, p.parent.relation_name if p.parent else "") for p in proposals]
        counts = (
            f"(select count(*) from (\n{q}\n) dex_failing) as c{n}" for n, q in enumerate(queries)
        )
        return [bool(count) for count in self._ask(f"select {', '.join(counts)}", sql)]

    def _ask(self, select: str, sql: str) -> list[int]:
        with suppress(QueryError):
            whole = f"with {MODEL} as (\n{sql}\n)\n{select}"
            return self.knowledge.reading.warehouse.query(whole)[0]
        return []

    def _proposals(self, full: Variant, bound: BoundModel) -> Iterator[Proposal]:
        """Only what the SQL is built to give, so that none passes by the luck of today's rows."""
        known = self.knowledge.derived(bound)
        for key in [key for key in known.presumed.keys if key][:1]:
            # A column that Jinja makes constant here, as the name of a source, varies elsewhere.
            used = {
                c.name
                for each in bound.query.find_all(exp.Group, exp.Join)
                for c in each.find_all(exp.Column)
            }
            key = [*sorted(constants(known.declared) & used - {*key}), *key]
            names = ", ".join(map(self._name, key))
            sql = f"select {names}\nfrom {MODEL}\ngroup by {names}\nhaving count(*) > 1"
            yield Proposal(
                "dex.grain", {"columns": key}, f"has one row per {' and '.join(key)}", sql
            )
        if not any(name in bound.text for name in bound.parents):
            yield from self._of_generated(bound.node, full)
        yield from self._against_parent(bound, known.presumed)
        yield from (self._never_null([name]) for name in sorted(known.declared.not_null)[:40])

    def _against_parent(self, bound: BoundModel, facts: Facts) -> Iterator[Proposal]:
        chain = follow(bound.query)
        parent = bound.parents.get(chain.table.name, [None])[0] if chain.table else None
        selects = chain.queries
        drops = ("where", "having", "qualify", "limit", "distinct")
        if not parent or parent.materialized == "ephemeral":
            return
        if any(s.args.get(clause) for s in selects for clause in drops):
            return
        if any(join.side != "LEFT" for s in selects for join in joins_of(s)):
            return
        call = call_of(parent, bound.node)
        if not chain.reason and self._keeps_the_key(bound, facts, parent, selects):
            sql = _totals("count(*)", "count(*)", "own.total <> parent.total")
            words = f"has one row for each in {parent.name}"
            yield Proposal("dex.row_population", {"parent": call}, words, sql, parent)
        for name in bound.query.named_selects:
            totals = [
                n for value in outputs(bound.query, name) for n in bound.origins.renamed(value)
            ]
            summed = (
                bound.origins.renamed(totals[0].this)
                if len(totals) == 1 and isinstance(totals[0], exp.Sum)
                else []
            )
            root = bound.origins.root(summed[0]) if len(summed) == 1 else None
            is_own = root and bound.parents[root[0]][0] is parent
            if root and is_own and not isinstance(totals[0].parent, exp.Window):
                ours, theirs = (
                    f"coalesce(sum({self._name(n, bound.text)}), 0)" for n in (name, root[1])
                )
                sql = _totals(ours, theirs, "abs(own.total - parent.total) > 0.005")
                words = f"{name} adds up to {root[1]} in {parent.name}"
                given: dict[str, object] = {"column": name, "to_column": root[1], "to": call}
                yield Proposal("dex.reconciles", given, words, sql, parent)

    def _keeps_the_key(
        self, bound: BoundModel, facts: Facts, parent: Node, selects: Sequence[exp.Expr]
    ) -> bool:
        """Whether no join can multiply the parent's rows, although none does today."""
        if not any(map(joins_of, selects)):
            return True
        passed = {
            name
            for name in bound.query.named_selects
            for value in outputs(bound.query, name)
            if (root := bound.origins.only_root(value)) and parent in bound.parents.get(root[0], [])
        }
        return facts.is_key(passed)

    def _of_generated(self, node: Node, full: Variant) -> Iterator[Proposal]:
        """A model with no input, such as a date spine, cannot be given a small one."""
        reading, texts = self.knowledge.reading, []
        if not self.knowledge.parents(node):
            clocks = filter(None, (disturbances(full.query, year=year) for year in (1961, 2061)))
            texts = [full.sql, *map(full.edited, clocks)]
        counts = [self._ask(f"select count(*) from {MODEL}", sql) for sql in texts]
        if counts and counts[0] and all(each == counts[0] for each in counts):
            [rows] = counts[0]
            yield Proposal("singular", {"rows": rows}, f"has {rows} rows", _COUNTED.format(rows))
        for name, kind in self.knowledge.types(node).items():
            if reading.family(kind) in ("date", "timestamp"):
                column = exp.var(self._name(name))
                span = exp.DateDiff(
                    this=exp.Max(this=column.copy()),
                    expression=exp.Min(this=column),
                    unit=exp.var("DAY"),
                )
                sql = _COUNTED.format(f"{span.sql(full.dialect)} + 1")
                yield Proposal(
                    "singular", {"column_name": name}, f"has each {name} with no gap", sql
                )

    def _name(self, column: str, sql: str = "") -> str:
        return bare_name(column, self.knowledge.dialect, sql)


def _totals(ours: str, theirs: str, differ: str) -> str:
    return (
        "select own.total as in_model, parent.total as in_parent\n"
        f"from (select {ours} as total from {MODEL}) as own\n"
        f"cross join (select {theirs} as total from {PARENT}) as parent\nwhere {differ}"
    )
