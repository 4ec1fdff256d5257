"""`check`: every check with one start of dbt, and one verdict."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from dbt_dex.commands.check import ACCEPT, MUTATE, NO_DATA
from dbt_dex.commands.check.causes import Causes
from dbt_dex.commands.check.gaps import (
    forgive_breaks,
    forgive_emptied,
    record_unmapped,
    saw_nothing,
    subjects,
)
from dbt_dex.commands.check.less_tested import less_tested
from dbt_dex.commands.check.no_data import run_no_data
from dbt_dex.commands.check.refactoring import Refactorings, proven_refactorings
from dbt_dex.commands.check.report import report
from dbt_dex.commands.check.reuse import keep, lacking
from dbt_dex.commands.check.review import store_review
from dbt_dex.commands.check.scope import CheckScope, Coverage
from dbt_dex.commands.check.totals import Excuses, Totals, excuse
from dbt_dex.commands.check.unaltered import Unaltered
from dbt_dex.commands.contracts import CONTRACTS_COMMAND
from dbt_dex.commands.contracts.command import run_contracts
from dbt_dex.commands.diff import DIFF_COMMAND, IGNORE_COLUMNS
from dbt_dex.commands.diff.command import change_impact, run_diff
from dbt_dex.commands.hazards import HAZARDS_COMMAND
from dbt_dex.commands.hazards.command import run_hazards
from dbt_dex.commands.map import MAP_COMMAND
from dbt_dex.commands.map.command import run_map
from dbt_dex.commands.mutate import MIN_SCORE, MUTATE_COMMAND
from dbt_dex.commands.mutate.command import run_mutate
from dbt_dex.commands.plan import PLAN_COMMAND
from dbt_dex.commands.plan.command import run_plan
from dbt_dex.commands.replay import REPLAY_COMMAND
from dbt_dex.commands.replay.command import run_replay
from dbt_dex.commands.rows import ROWS_COMMAND
from dbt_dex.commands.rows.command import run_rows
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.command import AGAINST, EXCLUDE, NAMED, SCHEMAS, SELECT, STATE, Command
from dbt_dex.core.errors import DexError, NoScratch
from dbt_dex.core.records import Block, Finding, Object, Result, failing
from dbt_dex.core.run import Run, Unfinished, now
from dbt_dex.core.slice import Slice
from dbt_dex.core.unchecked import blocking
from dbt_dex.measure.pii import ValueLineage
from dbt_dex.measure.stored_map import load_map
from dbt_dex.project.manifest import RELATIONS
from dbt_dex.report.ranking import ranked
from dbt_dex.report.verdict import verdict_line
from dbt_dex.results.accepted import Acceptance, acceptance
from dbt_dex.results.current import IN_EVERY_CHECK, ON_REQUEST, CurrentResults
from dbt_dex.results.records import LastRun

_Part = Callable[[WarehouseServices], Result]
_STORED_BY_CHECK = ("map", "contracts")
"""The other parts store their own results, to which a check only adds the causes."""


class _Checker:
    """Runs the parts in order, and keeps what each gave."""

    def __init__(self, services: WarehouseServices) -> None:
        self.services, self.run = services, services.run
        self.scope = CheckScope(
            services.project, services.catalog, services.selection, services.workspace
        )
        self.data: dict[str, Any] = {}
        self.raised: list[tuple[str, Finding]] = []
        self.hops: dict[str, int] = {}
        self.proven: set[str] = set()
        self.excuses: Excuses = {}
        self.unaltered: dict[str, set[str]] = {}
        """By part, the models within the change's reach that it does not measure again."""

    def part(self, run: Run, command: Command, code: _Part, **options: object) -> None:
        known, vetted = len(run.findings), replace(run, selectors_vetted=True)
        if run.reach is not None:
            vetted = replace(vetted, reach=run.reach - self.unaltered.get(command.name, set()))
        self.data[command.name] = code(self.services.part(command, vetted, **options)).data
        self.raised += [(command.name, finding) for finding in run.findings[known:]]

    def measure(self) -> list[str]:
        """Run the parts, and give the ids of what they were to read."""
        run, listed = self.run, self.scope.listed()
        if not run[AGAINST]:  # before plan, so that a misspelt selector is refused at once
            self.scope.chosen(run, listed)
        if run[AGAINST]:
            sides = self.services.sides.read(None, run[AGAINST])
            self.part(run, DIFF_COMMAND, run_diff)
            self.proven = proven_refactorings(*sides, self.data["diff"])
        if run[STATE] or run[AGAINST]:
            self.part(run, PLAN_COMMAND, partial(run_plan, proven=self.proven))
            self.hops = self.data["plan"]["reached"]
        if run[AGAINST]:
            run = replace(run, reach=self._reach())
            listed = self.scope.listed()
        chosen = self.scope.chosen(run, listed)
        is_broken = self.data.get("plan", {}).get("verdict") in ("breaking", "destructive")
        if not (is_broken or self.proven):
            self.scope.require_built(chosen, listed)  # else there is a verdict without a build
        if run[AGAINST]:
            spared = {part: keys.intersection(chosen) for part, keys in self.unaltered.items()}
            self.data["unaltered"] = {part: sorted(keys) for part, keys in spared.items() if keys}
        earlier = run.left_out
        mapped = replace(run.aside(), reach=frozenset()) if run.slice else run
        self.part(mapped, MAP_COMMAND, run_map, full=True, verify=True)
        unmapped = run.left_out - earlier
        self.part(run, ROWS_COMMAND, run_rows)
        self.part(run, HAZARDS_COMMAND, run_hazards)
        if run[AGAINST]:
            changed = replace(run, reach=frozenset(self.hops).intersection(chosen))
            self._in_scratch(changed, REPLAY_COMMAND, run_replay, "incremental")
        self.part(run, CONTRACTS_COMMAND, run_contracts)
        if run[MUTATE] or run[MIN_SCORE] is not None:
            self._in_scratch(run, MUTATE_COMMAND, run_mutate)
        self.data |= {name: self.data["map"].pop(name) for name in ("objects", "joins")}
        record_unmapped(run, self.scope.project, self.data["objects"], set(chosen), unmapped)
        forgive_breaks(run, self.scope.project)
        if run[AGAINST]:
            forgive_emptied(run, self.scope.project, self.data["diff"]["models"])
        self._assign_causes(listed, set(chosen))
        return chosen

    def _reach(self) -> frozenset[str]:
        """The selected nodes on which the change can alter what is found."""
        run = self.run
        before, after = self.services.sides.read(None, run[AGAINST])
        allowed = frozenset(after.nodes if run.reach is None else run.reach)
        changed = allowed.intersection(self.hops)
        self.services.deferral.apply(changed)  # what only lost a test need not be built again
        loosened = less_tested(before, after, self.hops)
        refactorings = Refactorings(run, self.services.sides, self.services.knowledge)
        reach = refactorings.reach(self.hops, self.data["diff"]) | set(after.hops(loosened))
        self.data["less_tested"] = sorted(loosened)
        spared = {key for key in changed - reach if key.startswith("model.")}
        self.data["proven_refactorings"] = sorted(spared & self.proven)
        self.data["below_refactorings"] = sorted(spared - self.proven)
        same = self._same_today(), self._same_columns()
        unaltered = Unaltered(self.services.knowledge, refactorings, self.hops, *same, loosened)
        self.unaltered = unaltered.by_part()
        return allowed & reach

    def _same_columns(self) -> set[str]:
        compared = (m for m in self.data["diff"]["models"] if m["rows_before"] is not None)
        return self.proven | {
            model["node"]
            for model in compared
            if all(column["change"] == "changed" for column in model["columns"])
        }

    def _same_today(self) -> set[str]:
        """What no child can tell apart. `same` also admits rounding, or another collation."""
        if self.run[IGNORE_COLUMNS] or self.run.slice:
            return set()
        return set(self.data["diff"]["identical"])

    def _in_scratch(
        self, run: Run, command: Command, code: _Part, materialized: str | None = None
    ) -> None:
        """Run a part that needs scratch space for all models, or for those of one kind."""
        try:
            self.part(run, command, code)
        except NoScratch as error:
            part = replace(run, command=command.name, selectors_vetted=True)
            for node in replace(self.scope.selection, run=part).nodes("model"):
                if materialized in (None, node.materialized):
                    part.not_checked(node.id, "privilege", f"there is no scratch space. {error}")

    def _assign_causes(self, listed: list[Object], chosen: set[str]) -> None:
        services, run, known = self.services, self.run, len(self.run.findings)
        excuses_pii = any(waiver["rule"] == "pii" for waiver in run.waivers)
        if not (run.findings or self.data["objects"] or excuses_pii):
            return
        listed = services.value_names.masked(listed)
        project = services.redactor.redacted(services.compiled.with_columns(listed, *RELATIONS))
        lineage = ValueLineage(project, services.workspace.root)
        objects = self.data["objects"]
        causes = Causes(run, project, lineage, services.names, services.waivers, objects, listed)
        causes.assign(chosen)
        self.raised += [("map", finding) for finding in run.findings[known:]]
        if excuses_pii:
            self.excuses = services.pii_tracer.trace(project, load_map(services.store)).excused
            for finding in run.findings:
                finding["waived"] = finding["waived"] or excuse(finding, self.excuses)

    def acceptable(self) -> list[Acceptance]:
        """What plan finds belongs to one change, and a waiver stands by itself."""
        settled = self.services.settled
        raised = [(part, settled(finding)) for part, finding in self.raised if part != "plan"]
        return [acceptance(finding, part) for part, finding in raised if not finding["waived"]]

    def store(self, chosen: list[str], coverage: Coverage, checked_at: str, is_blind: bool) -> None:
        """A check that read a part of the project replaces only that part of what is stored."""
        run, store, read = self.run, self.services.store, set(chosen)
        scope = {}
        for option in (SELECT, EXCLUDE, NAMED, AGAINST):
            if given := run.options[option.name]:
                scope[option.name] = [given] if isinstance(given, str) else given
        is_whole = not scope and not run[SCHEMAS] and not run.left_out
        parts = [part for part in (*IN_EVERY_CHECK, *ON_REQUEST) if part in self.data]

        def ends(part: str, old: Finding) -> bool:
            if is_whole and part in IN_EVERY_CHECK:
                return True
            if part in ("plan", "mutate"):  # they judged one change, or one run's score
                return True
            if part not in _STORED_BY_CHECK:
                return False
            if old["node"] in self.unaltered.get(part, ()):
                return False
            is_remark = old["severity"] == "info" and old["node"] in read
            return is_remark or coverage.has(acceptance(old, part))

        visited = [
            {"node": node.id}
            for node in self.services.project.relations(chosen)
            if coverage.is_whole(node.id) or (node.kind == "model" and not run.left_out)
        ]
        for part in dict.fromkeys([*parts, "plan", "mutate"]):
            # Survivors are stored as mutants, so that shards add up.
            raised = [f for p, f in self.raised if p == part and f["rule"] != "surviving_mutant"]
            records = visited if part in _STORED_BY_CHECK else []
            records = [each for each in records if each["node"] not in self.unaltered.get(part, ())]
            store.update(part, records, raised, ends=partial(ends, part))
        last_run = LastRun(at=checked_at, parts=parts, scope=scope, left_out=sorted(run.left_out))
        if "impact" in self.data:
            last_run["impact"] = self.data["impact"]
        is_plain = is_whole and parts == list(IN_EVERY_CHECK)
        if is_plain and not (is_blind or lacking(run)):
            last_run["baseline"] = keep(self.services, self.acceptable())
        store.update("check", last_run=last_run)


def _narrow_to(run: Run, asked: Slice) -> None:
    if run[ACCEPT]:
        raise DexError("`accept` is for all of the rows, so leave out the slice.")
    if run[MUTATE] or run[MIN_SCORE] is not None:
        raise DexError("Mutation testing needs all of the rows, so run `mutate` by itself.")
    asked.left_out.append("the keys, ranges, PII and orphans of `map`")


def _so_far(parts: dict[str, Any], stop: KeyboardInterrupt) -> Result:
    """The parts that an interrupted check had finished, and what the next one had to show."""
    blocks: list[Block] = [{"text": f"Finished parts: {', '.join(parts) or 'none'}."}]
    blocks += stop.result.blocks if isinstance(stop, Unfinished) else []
    return Result({**parts, "verdict": "incomplete"}, blocks)


def run_check(services: WarehouseServices) -> Result:
    run, accepted, store = services.run, services.accepted, services.store
    if run[NO_DATA]:
        return run_no_data(services)
    checker = _Checker(services)
    if run[ACCEPT] and run[AGAINST]:
        raise DexError("`accept` is for the project as it stands, so leave out `against`.")
    if run.slice:
        _narrow_to(run, run.slice)
    project, data, started = checker.scope.project, checker.data, now()
    accepted.mark([])  # a damaged file is refused before any work
    try:
        chosen = checker.measure()
    except KeyboardInterrupt as stop:
        raise Unfinished(_so_far(data, stop)) from None
    coverage = Coverage(project, chosen, data, started)
    unmet = accepted.mark(run.findings)
    fixed = [entry for entry in unmet if coverage.has(entry) and not run.slice]
    judged = subjects(project, [*chosen, *checker.proven], data)
    is_blind = saw_nothing(run, judged)
    if run[ACCEPT] and not is_blind:
        accepted.save(checker.acceptable() + [entry for entry in unmet if entry not in fixed])
        accepted.mark(run.findings)

    if run[AGAINST]:
        weighed = list(map(services.settled, run.findings))
        data["impact"] = change_impact(run, project, data["diff"]["models"], weighed)
    checker.store(chosen, coverage, checked_at := now(), is_blind)
    stored = CurrentResults(store)
    totals = Totals.read(services, stored, checker.excuses)
    findings = list(map(services.settled, run.findings))
    groups = ranked(findings, project, checker.hops)
    blocked = blocking(run, findings, judged)
    verdict = "fail" if failing(findings, run.options["fail_on"], only_new=True) else "pass"
    if run.slice and verdict == "pass":
        verdict = "partial"
    data |= {
        "checked_at": checked_at,
        "last_mutation": list(stored.records("mutate").values()),
        "verdict": "incomplete" if blocked else verdict,
        "not_checked": [],
        "items": [
            {"cause": each.cause, "severity": each.severity, "new": each.is_new}
            | {"findings": len(each.findings), "exposures": each.exposures}
            for each in groups
        ],
        "baseline": accepted.path.name if accepted.path.exists() else None,
        "accepted": run[ACCEPT] and not is_blind,
        "fixed": fixed,
    }
    gaps, fail_on = blocked or run.unchecked, run.options["fail_on"]
    line = verdict_line(data["verdict"], findings, fail_on, bool(data["baseline"]), gaps)
    store_review(services, line, data["verdict"], groups, totals)
    return Result(data, report=partial(report, run, groups, blocked, totals), subjects=judged)
