"""Try mutants beside their unmutated model, and turn what happens into verdicts."""

import time
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from dbt_dex.changes.hooks import hooks
from dbt_dex.commands.mutate import DOWNSTREAM, ENGINE
from dbt_dex.commands.mutate.model import ModelUnderTest, Mutant, data_tests, readers
from dbt_dex.commands.mutate.verdict_cache import VerdictCache
from dbt_dex.commands.replay.hooks import HookFilter, UnsafeHook, retargeted
from dbt_dex.core.errors import QueryError
from dbt_dex.core.lab import CONTRACT, Lab, Outcome, Trial
from dbt_dex.core.phrases import short_name
from dbt_dex.core.progress import progress
from dbt_dex.core.run import Run
from dbt_dex.core.settings import MUTANT_TIMEOUT, MUTANTS_PER_BUILD
from dbt_dex.core.warehouse import Warehouse
from dbt_dex.measure.row_hashes import RowCounts, RowHashes
from dbt_dex.mutation.variant import Variant
from dbt_dex.profiler.calls import Names, Sql
from dbt_dex.project.manifest import Node, Project

_UNSAFE_HEADER = "it may need a part of its `sql_header` that cannot be run in scratch space"


@dataclass(eq=False)
class Group:
    """The mutants of one model that share a baseline."""

    subject: ModelUnderTest
    mutants: list[Mutant]
    baseline: Trial
    settings: dict[str, Any]
    """What their trials have in common."""
    prints: RowHashes | None = None
    """If the model reproduces its own output."""
    needs_build: bool = False
    passing: set[str] = field(default_factory=set)
    usable: bool = False
    """Whether the baseline has been built."""


@dataclass
class Experiment:
    run: Run
    project: Project
    warehouse: Warehouse
    sql: Sql
    names: Names
    verdicts: VerdictCache

    def conduct(self, lab: Lab, subjects: list[ModelUnderTest]) -> None:
        """Try the mutants that have no verdict yet."""
        self.lab, self._numbers = lab, count(1)

        def prepare(subject: ModelUnderTest) -> list[Group]:
            with self.run.within_cap(subject.node.id):
                try:
                    return self._prepare(subject)
                except UnsafeHook:
                    subject.record["not_mutated"] = _UNSAFE_HEADER
            return []

        waiting = [s for s in subjects if not all(each.record["status"] for each in s.mutants)]
        groups = [g for each in self.warehouse.each(prepare, waiting) for g in each]
        self._query([group for group in groups if not group.needs_build])
        built, metered = [g for g in groups if g.needs_build], self.run.cost["bytes"]
        if built and metered and metered["cap"] is not None:
            metered["left_out"] += [group.subject.node.id for group in built]
            self.run.notes.append("No dry run can price `build`, so it needs `max_bytes` unset.")
        else:
            self._build([(g, m) for g in built for m in (None, *g.mutants)])

    def _name(self) -> str:
        return f"dex_trial_{next(self._numbers):06}"

    def _prepare(self, subject: ModelUnderTest) -> list[Group]:
        progress(f"building {short_name(subject.node.id)} unmutated")
        subject.load_units(self.project, self.lab)
        node, dialect = subject.node, self.warehouse.dialect
        name, started = self._name(), time.monotonic()
        self._header(subject, name, table_exists=len(subject.texts) > 1)  # before anything is built
        try:
            self.lab.create(f"{name}_original", subject.full.original)
            timeout = max(self.run[MUTANT_TIMEOUT], 10 * (time.monotonic() - started))
            settings = {"timeout": timeout} | self._tests(node)
            baseline = self._made(subject, name, subject.full, None, settings)
            self.lab.create(name, baseline.sql)
        except QueryError as error:
            subject.has_failed = True
            subject.record["not_mutated"] = (
                f"it fails unmutated with {error}; its parents must be built, and its SQL must"
                f" survive being parsed as {dialect or 'standard SQL'}"
            )
            return []

        prints = self._comparable(subject, name)
        waiting = [mutant for mutant in subject.mutants if not mutant.record["status"]]
        full = [mutant for mutant in waiting if not mutant.incremental]
        groups = [Group(subject, full, baseline, settings, prints)]
        if branch := [mutant for mutant in waiting if mutant.incremental]:
            settings = settings | {"history": f"{name}_original", "contract": False}
            baseline = self._made(subject, self._name(), branch[0].variant, None, settings)
            groups.append(Group(subject, branch, baseline, settings, prints))
        else:
            self.lab.drop(f"{name}_original")
        for group in groups:
            self._choose_engine(group)
        return groups

    def _made(
        self,
        subject: ModelUnderTest,
        name: str,
        variant: Variant,
        mutant: Mutant | None,
        settings: dict[str, Any],
    ) -> Trial:
        header = self._header(subject, name, table_exists=bool(settings.get("history")))
        return subject.trial(self.lab, name, variant, mutant, header=header, **settings)

    def _header(self, subject: ModelUnderTest, name: str, table_exists: bool) -> list[str]:
        """What may run of the `sql_header`, for the scratch table `name`. Raises UnsafeHook."""
        node, lab = subject.node, self.lab
        if not (header := "\n;".join(hooks(node).get("sql_header", []))):
            return []
        header = retargeted(header, node.raw["schema"], node.alias, lab.relation(name), name)
        texts = ["\n".join(subject.texts), header]
        chosen = HookFilter(lab.place(name), self.warehouse.dialect, texts)
        statements = chosen.runnable(header, table_exists)
        if chosen.has_left_out_setting:
            subject.record["caution"] = "a setting in its `sql_header` was left out"
        return statements

    def _tests(self, node: Node) -> dict[str, Any]:
        tests = data_tests(self.project, [node.id])
        models = readers(self.project, node) if self.run[DOWNSTREAM] else []
        later = [key for key in data_tests(self.project, models) if key not in tests]
        contract = bool(node.config.get("contract", {}).get("enforced"))
        return {
            "tests": tests,
            "contract": contract,
            "later": later,
            "downstream": models * bool(later),
        }

    def _comparable(self, subject: ModelUnderTest, name: str) -> RowHashes | None:
        types = self.lab.columns(name)
        families = {column: self.names.family(kind) for column, kind in types.items()}
        prints = RowHashes(self.sql, families)
        try:
            self._keep_prints(prints, name)
            same = not self._compared(prints, name, self.lab.relation(f"{name}_original")).differs
            reason = "two runs of it give different rows, as with a clock, chance or ties"
        except QueryError as error:
            same, reason = False, f"its rows cannot be fingerprinted: {error}"
        subject.record["not_compared"] = None if same else reason
        if "float" in families.values() and subject.full.has_totals:
            subject.record["caution"] = (
                "it aggregates floats, so rounding alone can tell rows apart"
            )
        return prints if same else None

    def _keep_prints(self, prints: RowHashes, name: str) -> None:
        with self.warehouse.unlogged():  # a pivot names its columns after values
            self.lab.create(f"{name}_rows", prints.of(self.lab.relation(name)))

    def _compared(self, prints: RowHashes, name: str, rows: str) -> RowCounts:
        with self.warehouse.unlogged():
            return prints.compare(self.warehouse, self.lab.relation(f"{name}_rows"), rows)

    def _choose_engine(self, group: Group) -> None:
        asked = self.run[ENGINE] == "build"
        reason = None if asked else self.lab.needs_build(group.baseline)
        group.needs_build = asked or bool(reason)
        record = group.subject.record
        record["engine"] = record["engine"] or ("build" if group.needs_build else "query")
        if reason:
            self.run.notes.append(f"Used `build` for mutants of {record['node']}: {reason}.")

    def _query(self, groups: list[Group]) -> None:
        def baseline(group: Group) -> None:
            with self.run.within_cap(group.subject.node.id):
                self._baseline(group, self.lab.query(group.baseline, group.baseline))

        self.warehouse.each(baseline, groups)
        work = [(group, mutant) for group in groups if group.usable for mutant in group.mutants]

        def query(numbered: tuple[int, tuple[Group, Mutant]]) -> None:
            number, (group, mutant) = numbered
            if mutant is group.mutants[0] or number % 25 == 0:
                name = short_name(group.subject.node.id)
                progress(f"mutant {number} of {len(work)}, in {name}", number, len(work))
            trial = self._trial(group, mutant)
            with self.run.within_cap(group.subject.node.id):
                if group.passing or not self._judge_untested(group, mutant, trial):
                    self._verdict(group, mutant, trial, self.lab.query(trial, group.baseline))

        self.warehouse.each(query, enumerate(work, 1))

    def _judge_untested(self, group: Group, mutant: Mutant, trial: Trial) -> bool:
        """With no test to read it, a mutant needs no table: one statement runs and compares it."""
        if not group.prints:
            return False
        try:
            with self.warehouse.deadline(trial.timeout):
                rows = f"(\n{trial.sql}\n) dex_mutant"
                found = self._compared(group.prints, group.baseline.name, rows)
        except TimeoutError:
            self._settle(group, mutant, {"status": "timeout"})
        except QueryError:  # its table says whose fault that is
            return False
        else:
            self._settle(group, mutant, self._tested(group, Outcome("built")) | _comparison(found))
        return True

    def _build(self, work: list[tuple[Group, Mutant | None]]) -> None:
        size = self.run[MUTANTS_PER_BUILD]
        for start in range(0, len(work), size):
            batch = work[start : start + size]
            span = f"{start + 1} to {start + len(batch)} of {len(work)}"
            progress(f"dbt build of trials {span}", start + 1, len(work))
            trials = [self._trial(g, m) if m else g.baseline for g, m in batch]
            outcomes = self.lab.build(trials, progress)
            for (group, mutant), trial, outcome in zip(batch, trials, outcomes, strict=True):
                if not mutant:
                    self._baseline(group, outcome)
                elif group.usable:
                    self._verdict(group, mutant, trial, outcome)

    def _trial(self, group: Group, mutant: Mutant) -> Trial:
        trial = self._made(group.subject, self._name(), mutant.variant, mutant, group.settings)
        if not group.usable:  # under `build`, the baseline may be in the same batch
            return trial
        tests, later = (
            [k for k in keys if k in group.passing] for keys in (trial.tests, trial.later)
        )
        units = {key: sql for key, sql in trial.units.items() if key in group.passing}
        contract = CONTRACT in group.passing
        return replace(trial, tests=tests, later=later, units=units, contract=contract)

    def _baseline(self, group: Group, outcome: Outcome) -> None:
        """Only the tests that pass on the unmutated model can kill."""
        record, trial = group.subject.record, group.baseline
        group.usable = outcome.state == "built"
        group.passing = {test for test, status in outcome.tests.items() if status == "pass"}
        for test in outcome.tests.keys() - group.passing:
            record["excluded_tests"][test] = f"{outcome.tests[test]} on the unmutated model"
        if not group.usable:
            self.run.notes.append(
                f"The {'incremental' if trial.history else 'full'} run of {record['node']} ended as"
                f" {outcome.state} with no defect planted, so {len(group.mutants)} mutants were not"
                " tried in it."
            )
        elif not trial.history:
            record["tests"] = len(group.passing.difference(trial.later))
        elif group.prints:
            self._keep_prints(group.prints, trial.name)

    def _tested(self, group: Group, outcome: Outcome) -> dict[str, Any]:
        def having(status: str, is_later: bool = False) -> list[str]:
            found = (test for test in group.passing if outcome.tests.get(test) == status)
            return sorted(test for test in found if (test in group.baseline.later) == is_later)

        if outcome.state != "built":
            return {"status": outcome.state}
        killed_by = having("fail")
        further = having("fail", True) if self.run[DOWNSTREAM] and not killed_by else None
        verdict = {
            "killed_by": killed_by,
            "warned_by": having("warn"),
            "killed_downstream_by": further,
        }
        return verdict | {"status": "killed" if killed_by else "survived"}

    def _verdict(self, group: Group, mutant: Mutant, trial: Trial, outcome: Outcome) -> None:
        verdict = self._tested(group, outcome)
        if verdict["status"] == "survived" and group.prints:
            try:
                table = self.lab.relation(trial.name)
                verdict |= _comparison(self._compared(group.prints, group.baseline.name, table))
            except QueryError as error:
                self.run.notes.append(f"Could not compare the mutant {mutant.id}: {error}.")
        self._settle(group, mutant, verdict)
        self.lab.drop(trial.name)

    def _settle(self, group: Group, mutant: Mutant, verdict: dict[str, Any]) -> None:
        mutant.record |= verdict
        self.verdicts.keep(group.subject)


def _comparison(found: RowCounts) -> dict[str, Any]:
    equivalence = "distinguishable" if found.differs else "same_on_this_data"
    return {"comparison": found._asdict(), "equivalence": equivalence}
