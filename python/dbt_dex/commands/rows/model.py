"""Check one model: each of its joins, then the whole against its driving parent."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from sqlglot import exp

from dbt_dex.commands.rows import literals
from dbt_dex.commands.rows.catalog import Relations
from dbt_dex.commands.rows.double_counting import Sums
from dbt_dex.commands.rows.evidence import Evidence, Unproven
from dbt_dex.commands.rows.unmatched import never_matches
from dbt_dex.commands.rows.verdict import RowDefect, judge, multiplies_by_design, plainly_meant
from dbt_dex.core.errors import CompileError, QueryError
from dbt_dex.core.phrases import mentioned, short_name
from dbt_dex.core.records import Finding, Object
from dbt_dex.core.run import Run
from dbt_dex.core.settings import (
    ESTIMATE_TOLERANCE,
    EXPECT_ROW_FANOUT,
    EXPECT_ROW_LOSS,
    OWN_TOLERANCE,
    ROW_TOLERANCE,
)
from dbt_dex.core.unchecked import obstacle_of
from dbt_dex.core.warehouse import Warehouse
from dbt_dex.measure.rows.probes import Counts, probe_sql
from dbt_dex.profiler.calls import Budget, Sql
from dbt_dex.project.manifest import Node
from dbt_dex.project.positions import SourceLines, source_text
from dbt_dex.rules.rows.dead_branch import DEAD_BRANCH
from dbt_dex.rules.rows.model_not_checked import MODEL_NOT_CHECKED
from dbt_dex.rules.rows.row_fanout import ROW_FANOUT
from dbt_dex.rules.rows.row_loss import ROW_LOSS
from dbt_dex.rules.rows.stale_model import STALE_MODEL
from dbt_dex.rules.rows.summed_twice import SUMMED_TWICE
from dbt_dex.semantics.joins import JoinSite, join_sites, stray_joins
from dbt_dex.sql.parse import NotUnderstood, cte_name, inlined_model, parse, relation_key

EXPECTED = {ROW_LOSS: EXPECT_ROW_LOSS, ROW_FANOUT: EXPECT_ROW_FANOUT}
FURTHER_PROBES = 2
"""Reserved for each join under a budget: one to test a loss, and one to follow its repeats."""
_RAN_OUT, _FAILED = "the budget ran out", "its probe failed"
_LEDGER = threading.Lock()


@dataclass(eq=False)
class ModelCheck:
    run: Run
    warehouse: Warehouse
    sql: Sql
    budget: Budget
    relations: Relations
    node: Node
    root: Path
    only_population: bool = False
    """Whether to ask only if rows are lost or multiplied."""
    affordable: bool = True
    spare_probes: int | None = None
    """How many further probes are paid for, where there is a budget."""
    record: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.query = self.relations.query(self.node.id)
        self.chain, sites = join_sites(self.query)
        # An inlined model's joins are its own affair, except where they shape this model's rows.
        self.joins = [s for s in sites if not inlined_model(s.select) or self._drives(s)]
        self.strays = [j for j in stray_joins(self.query, sites) if not inlined_model(j)]
        self.texts = [] if self.only_population else literals.text_tests(self.query)
        self.expected = {rule for rule, meta in EXPECTED.items() if meta.of(self.node.raw)}
        own = OWN_TOLERANCE.of(self.node.raw)
        self.tolerance = self.run[ROW_TOLERANCE] if own is None else own
        self.built = self.relations.by_node.get(self.node.id)
        self.parent = self.relations.find(self.chain.table)
        self.reason = "it is incremental" if self.node.materialized == "incremental" else None
        self.reason = self.reason or self.chain.reason
        if not self.built:
            self.reason = "it is ephemeral"
        elif not self.parent:
            self.reason = self.reason or "its driving parent is not in the catalog"

    def reserve(self, only_joins: bool = False) -> None:
        """Pay for the probes that it is likely to need, where there is a budget."""
        if not self.budget.is_limited:
            return
        sums = not self.only_population and bool(self.query.find(exp.Sum))
        self.spare_probes = FURTHER_PROBES * len(self.joins) + bool(self.texts) + sums
        further = 0 if only_joins else self.spare_probes + (not self.reason)
        self.affordable = self._afford(len(self.joins) + further)

    def _afford(self, probes: int) -> bool:
        """Each probe may read everything that the model reads."""
        tables = {relation_key(table): table for table in self.query.find_all(exp.Table)}
        read = [obj for table in tables.values() if (obj := self.relations.find(table))]
        with _LEDGER:
            cells = probes * sum(map(self.budget.cells, read))
            fits = not cells or self.budget.afford(self.node.id, cells)
        if not fits:
            self.run.not_checked(self.node.id, "budget", "it does not fit the budget")
        return fits

    @cached_property
    def measured(self) -> dict[JoinSite, Counts | str]:
        return self._measure([s for s in self.joins if not s.obstacle and self.affordable])

    @cached_property
    def _lines(self) -> SourceLines:
        return SourceLines(source_text(self.root, self.node), self.relations.sql(self.node.id))

    def check_values(self, sums: Sums) -> None:
        """Look for dead branches, and for amounts that are added up twice."""
        if self.only_population or not self.affordable:
            return
        by_ctes: dict[int, list[Any]] = {}
        for group in self.texts:
            holder = group[0].parent_select
            while holder and not holder.args.get("with_"):
                holder = holder.find_ancestor(exp.Select, exp.SetOperation)  # type: ignore[assignment]
            by_ctes.setdefault(id(holder), []).append(group)
        for groups in by_ctes.values():
            try:
                counts = iter(self._ask(literals.counts_sql(groups, self.warehouse.dialect)))
            except Unproven as gap:
                self.run.notes.append(f"The texts in {self.node.id} were not checked: {gap}.")
                continue
            for test in (test for _, tests in groups for test in tests):
                exact, near = next(counts), next(counts)
                if near and not exact:
                    what = f"{_plain(test.value)} = {test.literals[0].sql()}"
                    text = f"No row has {what}, but {near:,} differ from it only in case or spaces."
                    self._locate(
                        self.run.report(DEAD_BRANCH, self.node.id, text),
                        test.literals[0],
                        "",
                    )
        for found in () if ROW_FANOUT in self.expected else sums.doubled(self.node.id, self._ask):
            finding = self.run.report(
                SUMMED_TWICE,
                self.node.id,
                found.message,
                found.fix,
                severity=None if found.is_certain else "warn",
            )
            self._locate(finding, found.total, found.subject)

    def _line(self, place: exp.Expr) -> int | None:
        """What stands in an ephemeral parent is at the `ref` of it, or else at the first."""
        if not (name := inlined_model(place)):
            return self._lines.of(place)
        lines = list(enumerate(source_text(self.root, self.node).splitlines(), 1))
        refs = [(number, text) for number, text in lines if "ref(" in text]
        return next(
            (number for number, text in [*(r for r in refs if mentioned([name], r[1])), *refs]),
            None,
        )

    def _locate(self, finding: Finding, place: exp.Expr, subject: str) -> None:
        finding["line"] = self._line(place)
        column = next((each.name for each in (place.parent or place).find_all(exp.Column)), "")
        finding["subject"] = subject or column

    def check(self) -> dict[str, Any]:
        measured = self.measured
        entries = {s: self._judge(s, measured.get(s, s.obstacle or _RAN_OUT)) for s in self.joins}
        self.record = {
            "status": "not_compared",
            "reason": self.reason,
            "driving_parent": self.parent and (self.parent["node"] or self.parent["id"]),
            "joins": [entry for s, entry in entries.items() if not inlined_model(s.select)]
            + [_stray(join) for join in self.strays],
        }
        if self.built and self.parent and not self.reason:
            driving = {s: entry for s, entry in entries.items() if self._drives(s)}
            self._compare(self.built, self.parent, driving)
        self._record_gaps([*entries.values(), *map(_stray, self.strays)])
        return self.record

    def _record_gaps(self, joins: list[dict[str, Any]]) -> None:
        run, key = self.run, self.node.id
        for note in {join["note"] for join in joins if not join["measured"]}:
            reason = f"a join was not measured, as {note}"
            if note.startswith(_FAILED):
                run.not_checked(key, obstacle_of(note), reason)
                run.report(MODEL_NOT_CHECKED, key, f"Its rows were not all checked: {reason}.")
            elif note != _RAN_OUT:
                run.not_checked(key, "unsupported", reason)
        if self.node.materialized == "incremental" and self._branch_joins_more():
            reason = "only its incremental run has one of its joins, which is left to `replay`"
            run.not_checked(key, "unsupported", reason)
        has_no_input = all(join["rows_in"] == 0 for join in joins)
        is_empty = self.record.get("exact") and self.record["rows"] == 0
        if has_no_input and (is_empty or any(map(self._drives, self.joins))):
            run.not_checked(key, "no_rows", "it has no rows")

    def _branch_joins_more(self) -> bool:
        with suppress(CompileError, NotUnderstood):
            sides = (self.relations.sql(self.node.id, later) for later in (False, True))
            full, later = (
                [*parse(sql, self.warehouse.dialect).find_all(exp.Join)] for sql in sides
            )
            return len(later) > len(full)
        return False

    def _drives(self, join: JoinSite) -> bool:
        return join.select in self.chain

    def _measure(self, joins: list[JoinSite]) -> dict[JoinSite, Counts | str]:
        """One statement for all. If that fails, one for each, so that one hides no other."""
        if not joins:
            return {}
        try:
            sql = probe_sql(self.query, joins, self.warehouse.dialect)
            return {
                joins[int(number)]: Counts._make(n if n is None else int(n) for n in counts)
                for number, *counts in self.warehouse.query(sql)
            }
        except QueryError as error:
            if len(joins) == 1:
                return {joins[0]: f"{_FAILED}: {error}"}
            return {join: self._measure([join])[join] for join in joins}

    def _judge(self, join: JoinSite, counts: Counts | str) -> dict[str, Any]:
        entry: dict[str, Any] = {
            "cte": cte_name(join.select),
            "kind": join.written_kind,
            "relation": join.alias,
            "keys": [[_plain(left), _plain(right)] for left, right in join.keys],
            "on": " and ".join(map(_plain, join.conditions)),
            "defects": [],
        }
        if isinstance(counts, str):
            return entry | _unmeasured(counts)
        grains, ask = self.relations.grains(self.node.id), cache(self._ask)
        evidence = Evidence(
            join, self.warehouse.dialect, ask, self.relations, grains, self._grain_breaks
        )
        defects, note, complete = judge(join, counts, evidence)
        if not (defects or self.only_population or inlined_model(join.select)):
            defects += filter(None, [never_matches(counts, evidence)])
        for defect in defects:
            if self._is_expected(defect, counts.rows_in):
                note = "expected by the model's meta" if complete else note
                continue
            entry["defects"].append(defect.rule.name)
            where = f" in the CTE {entry['cte']}" if entry["cte"] else ""
            if inlined := inlined_model(join.select):
                where = f" in the ephemeral model {inlined}"
            if not inlined or not self.reason or defect.rule is ROW_FANOUT:
                text = f"The {join.written_kind} join to {join.alias}{where}, on {entry['on']}, "
                finding = self._report(defect, f"{text}{defect.what}.", counts.rows_in)
                self._locate(finding, join.join, "")
                finding["subject"] = self.relations.node_of(join.right.table)
        return {**entry, **counts._asdict(), "measured": complete, "note": note}

    def _ask(self, sql: str) -> Sequence[Any]:
        if self.spare_probes:
            self.spare_probes -= 1
        elif self.spare_probes == 0 and not self._afford(1):
            raise Unproven(_RAN_OUT)
        try:
            return self.warehouse.query(sql)[0]
        except QueryError as error:
            raise Unproven(f"{_FAILED}: {error}") from None

    def _grain_breaks(self, grain: list[str]) -> bool:
        names = [self.sql.quote(n) for n in self.query.named_selects if n.lower() in grain]
        groups = f"select 1 as one from ({self._text}) dex_model group by {', '.join(names)}"
        return bool(self._count(f"({groups} having count(*) > 1) dex_groups")[0])

    def _compare(self, built: Object, parent: Object, joins: dict[JoinSite, Any]) -> None:
        exact, relation = self.affordable, self.sql.relation
        rows, wanted = built["row_count"], parent["row_count"]
        if exact:
            rows, wanted = self._count(relation(built), relation(parent))
        if rows is None or wanted is None:
            self.record["reason"] = "the catalog has no count, and there is no budget to make one"
            return
        self.record |= {"status": "compared", "rows": rows, "parent_rows": wanted, "exact": exact}
        changed = [e for e in joins.values() if e["measured"] and e["rows_in"] != e["rows_out"]]
        if exact and (rows != wanted or changed):
            [fresh] = self._count(f"({self._text}) dex_model")
            if fresh != rows:
                self._stale(f"It holds {rows:,} rows, but its SQL now gives {fresh:,}.")
                return
        slack = 0 if exact else self.run[ESTIMATE_TOLERANCE] * wanted
        if abs(rows - wanted) <= slack or changed:
            return
        suspects = [
            s
            for s, e in joins.items()
            if not e["measured"] and not (plainly_meant(s) or multiplies_by_design(s))
        ]
        name = short_name(self.record["driving_parent"])
        text = f"It has {rows:,} rows, but its driving parent {name} has {wanted:,}."
        if not joins and not exact:
            self._stale(text)
        elif not suspects:
            self.record |= {"status": "not_compared", "reason": "its SQL is meant to change rows"}
        elif rows < wanted and not any(join.kind == "inner" for join in suspects):
            self._stale(text)
        else:
            fix = f"Check its joins to {', '.join(join.alias for join in suspects)}."
            rule = ROW_LOSS if rows < wanted else ROW_FANOUT
            defect = RowDefect(rule, rule.severity, abs(rows - wanted), "", fix)
            if not self._is_expected(defect, wanted):
                self._report(defect, text, wanted, exact)["line"] = self._line(suspects[0].join)

    @property
    def _text(self) -> str:
        return self.query.sql(self.warehouse.dialect, comments=False)

    def _count(self, *sources: str) -> list[int]:
        counts = (f"(select count(*) from {source}) as n{n}" for n, source in enumerate(sources))
        return [int(n) for n in self.warehouse.query(f"select {', '.join(counts)}")[0]]

    def _is_expected(self, defect: RowDefect, of_rows: int) -> bool:
        return defect.rule in self.expected or defect.rows <= self.tolerance * of_rows

    def _report(self, defect: RowDefect, text: str, of_rows: int, exact: bool = True) -> Finding:
        rule, severity, fix = defect.rule, defect.severity, defect.fix
        finding = self.run.report(rule, self.node.id, text, fix, severity=severity, exact=exact)
        finding["share"] = min(defect.rows / max(of_rows, 1), 1)
        return finding

    def _stale(self, text: str) -> None:
        self.record |= {"status": "stale", "reason": "it was built from other SQL or other data"}
        self.run.not_checked(self.node.id, "stale", self.record["reason"])
        self.run.report(STALE_MODEL, self.node.id, text, exact=self.affordable)


def _unmeasured(why: str) -> dict[str, Any]:
    return {**dict.fromkeys(Counts._fields), "measured": False, "note": why}


def _stray(join: exp.Join) -> dict[str, Any]:
    on = join.args.get("on")
    return {
        "cte": cte_name(join),
        "kind": (join.side or join.kind or "inner").lower(),
        "relation": join.this.alias_or_name,
        "keys": [],
        "on": _plain(on) if on else "",
        "defects": [],
    } | _unmeasured("it is in a clause whose columns cannot be traced")


def _plain(expression: exp.Expr) -> str:
    return expression.sql(comments=False).replace('"', "")
