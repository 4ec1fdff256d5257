"""Try mutants beside their unmutated model, and turn what happens into verdicts."""

import time
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from sqlglot import exp

from dbt_dex.commands.mutate import DOWNSTREAM, ENGINE
from dbt_dex.commands.mutate.compare import Fingerprinted, compare
from dbt_dex.commands.mutate.subject import Mutant, Subject, data_tests, readers
from dbt_dex.core.errors import QueryError
from dbt_dex.core.kinds import COUNT, NUMBER
from dbt_dex.core.lab import Lab, Outcome, Trial
from dbt_dex.core.phrases import short_name
from dbt_dex.core.progress import progress
from dbt_dex.core.run import Run
from dbt_dex.core.settings import Setting
from dbt_dex.core.warehouse import Warehouse
from dbt_dex.profiler.calls import Names, Sql
from dbt_dex.project.manifest import Project

MUTANT_TIMEOUT = Setting(
    "mutant_timeout",
    NUMBER,
    20,
    "Seconds before a mutant's statement is cancelled, or ten times the model's own time if that"
    " is longer.",
)
MUTANTS_PER_BUILD = Setting(
    "mutants_per_build",
    COUNT,
    200,
    "Mutants in one `dbt build`. Their tables exist together, so this bounds scratch space.",
)


@dataclass(eq=False)
class Group:
    """The mutants of one model that share a baseline."""

    subject: Subject
    mutants: list[Mutant]
    baseline: Trial
    settings: dict[str, Any]
    """What their trials have in common."""
    columns: list[str] | None = None
    """The columns to compare, if the model reproduces its own output."""
    needs_build: bool = False
    passing: set[str] = field(default_factory=set)
    usable: bool = False
    """Whether the baseline has been built."""


class Experiment:
    def __init__(self, run: Run, project: Project, warehouse: Warehouse, sql: Sql, names: Names):
        self.run, self.project, self.warehouse = run, project, warehouse
        self.sql, self.names, self._numbers = sql, names, count(1)

    def conduct(self, lab: Lab, subjects: list[Subject]) -> None:
        self.lab = lab

        def prepare(subject: Subject) -> list[Group]:
            with self.run.within_cap(subject.node.id):
                return self._prepare(subject)
            return []

        def extend(group: Group) -> Group | None:
            with self.run.within_cap(group.subject.node.id):
                return self._downstream(group)
            return None

        groups = [g for each in self.warehouse.each(prepare, subjects) for g in each]
        self._try(groups)
        if self.run[DOWNSTREAM]:
            self._try([further for group in groups if (further := extend(group))])

    def _name(self) -> str:
        return f"dex_trial_{next(self._numbers):06}"

    def _prepare(self, subject: Subject) -> list[Group]:
        progress(f"building {short_name(subject.node.id)} unmutated")
        subject.load_units(self.project, self.lab)
        node, dialect = subject.node, self.warehouse.dialect
        name, started = self._name(), time.monotonic()
        try:
            self.lab.create(f"{name}_original", subject.full.original)
            settings = {
                "timeout": max(self.run[MUTANT_TIMEOUT], 10 * (time.monotonic() - started)),
                "tests": data_tests(self.project, [node.id]),
                "contract": bool(node.config.get("contract", {}).get("enforced")),
            }
            baseline = subject.trial(self.lab, name, subject.full, None, **settings)
            self.lab.create(name, baseline.sql)
        except QueryError as error:
            subject.record["not_mutated"] = (
                f"it fails unmutated with {error}; its parents must be built, and its SQL must"
                f" survive being parsed as {dialect or 'standard SQL'}"
            )
            return []

        columns = self._comparable(subject, name)
        full = [mutant for mutant in subject.mutants if not mutant.incremental]
        groups = [Group(subject, full, baseline, settings, columns)]
        if branch := [mutant for mutant in subject.mutants if mutant.incremental]:
            settings = settings | {"history": f"{name}_original", "contract": False}
            baseline = subject.trial(self.lab, self._name(), branch[0].variant, None, **settings)
            groups.append(Group(subject, branch, baseline, settings, columns))
        else:
            self.lab.drop(f"{name}_original")
        for group in groups:
            self._choose_engine(group)
        return groups

    def _comparable(self, subject: Subject, name: str) -> list[str] | None:
        types = self.lab.columns(name)
        try:
            same = not self._compared(list(types), f"{name}_original", name).differs
            reason = "two runs of it give different rows, as with a clock, chance or ties"
        except QueryError as error:
            same, reason = False, f"its rows cannot be fingerprinted: {error}"
        subject.record["not_compared"] = None if same else reason
        floats = any(self.names.family(kind) == "float" for kind in types.values())
        if floats and subject.full.query.find(exp.Sum, exp.Avg):
            subject.record["caution"] = (
                "it aggregates floats, so rounding alone can tell rows apart"
            )
        return list(types) if same else None

    def _compared(self, columns: list[str], model: str, mutant: str) -> Fingerprinted:
        with self.lab.unlogged():  # a pivot names its columns after values
            return compare(
                self.warehouse, self.sql, columns, *map(self.lab.relation, (model, mutant))
            )

    def _choose_engine(self, group: Group) -> None:
        asked = self.run[ENGINE] == "build"
        reason = None if asked else self.lab.needs_build(group.baseline)
        group.needs_build = asked or bool(reason)
        record = group.subject.record
        record["engine"] = record["engine"] or ("build" if group.needs_build else "query")
        if reason:
            self.run.notes.append(f"Used `build` for mutants of {record['node']}: {reason}.")

    def _downstream(self, group: Group) -> Group | None:
        survivors = [mutant for mutant in group.mutants if mutant.record["status"] == "survived"]
        models = readers(self.project, group.subject.node)
        tests = [key for key in data_tests(self.project, models) if key not in group.baseline.tests]
        for mutant in survivors:
            mutant.record["killed_downstream_by"] = []
        if not survivors or not tests:
            return None
        settings = group.settings | {"tests": tests, "downstream": models, "contract": False}
        baseline = group.subject.trial(
            self.lab, self._name(), survivors[0].variant, None, **settings
        )
        if not baseline.history:
            self.lab.create(baseline.name, baseline.sql)
        further = Group(group.subject, survivors, baseline, settings)
        self._choose_engine(further)
        return further

    def _try(self, groups: list[Group]) -> None:
        each, direct = self.warehouse.each, [g for g in groups if not g.needs_build]

        def baseline(group: Group) -> None:
            with self.run.within_cap(group.subject.node.id):
                self._baseline(group, self.lab.query(group.baseline, group.baseline))

        each(baseline, direct)
        work = [(group, mutant) for group in direct if group.usable for mutant in group.mutants]

        def query(numbered: tuple[int, tuple[Group, Mutant]]) -> None:
            number, (group, mutant) = numbered
            if mutant is group.mutants[0] or number % 25 == 0:
                name = short_name(group.subject.node.id)
                progress(f"mutant {number} of {len(work)}, in {name}", number, len(work))
            trial = self._trial(group, mutant)
            with self.run.within_cap(group.subject.node.id):
                self._verdict(group, mutant, trial, self.lab.query(trial, group.baseline))

        each(query, enumerate(work, 1))
        built, metered = [g for g in groups if g.needs_build], self.run.cost["bytes"]
        if built and metered and metered["cap"] is not None:
            metered["left_out"] += [group.subject.node.id for group in built]
            self.run.notes.append("No dry run can price `build`, so it needs `max_bytes` unset.")
        else:
            self._build([(g, m) for g in built for m in (None, *g.mutants)])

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
        name = self._name()
        return group.subject.trial(self.lab, name, mutant.variant, mutant.defect, **group.settings)

    def _baseline(self, group: Group, outcome: Outcome) -> None:
        """Only the tests that pass on the unmutated model can kill."""
        record, trial = group.subject.record, group.baseline
        group.usable = outcome.state == "built"
        group.passing = {test for test, status in outcome.tests.items() if status == "pass"}
        for test in outcome.tests.keys() - group.passing:
            record["excluded_tests"][test] = f"{outcome.tests[test]} on the unmutated model"
        if not group.usable:
            what = "downstream" if trial.downstream else "incremental" if trial.history else "full"
            self.run.notes.append(
                f"The {what} run of {record['node']} ended as {outcome.state} with no defect"
                f" planted, so {len(group.mutants)} mutants were not tried in it."
            )
        elif not trial.downstream and not trial.history:
            record["tests"] = len(group.passing)

    def _verdict(self, group: Group, mutant: Mutant, trial: Trial, outcome: Outcome) -> None:
        killed_by, warned_by = (
            sorted(test for test in group.passing if outcome.tests.get(test) == status)
            for status in ("fail", "warn")
        )
        record = mutant.record
        if trial.downstream:
            record["killed_downstream_by"] = killed_by
        elif outcome.state != "built":
            record["status"] = outcome.state
        else:
            record["status"] = "killed" if killed_by else "survived"
            record |= {"killed_by": killed_by, "warned_by": warned_by}
            if not killed_by and group.columns:
                self._compare(group, mutant, trial, group.columns)
        self.lab.drop(trial.name)

    def _compare(self, group: Group, mutant: Mutant, trial: Trial, columns: list[str]) -> None:
        try:
            found = self._compared(columns, group.baseline.name, trial.name)
        except QueryError as error:
            self.run.notes.append(f"Could not compare the mutant {mutant.id}: {error}.")
            return
        mutant.record["comparison"] = found._asdict()
        mutant.record["equivalence"] = "distinguishable" if found.differs else "same_on_this_data"
