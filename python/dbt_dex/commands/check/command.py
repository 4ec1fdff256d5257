"""`check`: every check with one start of dbt, and one verdict."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dbt_dex.analysis.concerns import Concern, counted, ranked
from dbt_dex.analysis.defer import Deferral
from dbt_dex.analysis.pii import ValueLineage
from dbt_dex.commands.check import ACCEPT, ALL, MUTATE
from dbt_dex.commands.check.causes import Causes
from dbt_dex.commands.check.items import screen
from dbt_dex.commands.check.ledger import record
from dbt_dex.commands.check.refactoring import Refactorings
from dbt_dex.commands.check.results import Check
from dbt_dex.commands.check.scope import CheckScope, Coverage
from dbt_dex.commands.mutate import MIN_SCORE
from dbt_dex.core.accepted import Acceptance, AcceptedFindings, acceptance
from dbt_dex.core.command import AGAINST, EXCLUDE, FORMAT, NAMED, SCHEMAS, SELECT, STATE
from dbt_dex.core.errors import DexError, NoScratch
from dbt_dex.core.phrases import percent, plural, short_name, some
from dbt_dex.core.records import Block, Envelope, Finding, Object, Result, failing
from dbt_dex.core.run import Delegate, Run, now
from dbt_dex.core.store import Store
from dbt_dex.profiler.calls import Names, Waivers
from dbt_dex.project.compiled import Compiled
from dbt_dex.project.manifest import RELATIONS
from dbt_dex.report.text import closing_blocks


@dataclass
class _Checker:
    run: Run
    delegate: Delegate
    scope: CheckScope
    compiled: Compiled
    names: Names
    waivers: Waivers
    deferral: Deferral
    refactorings: Refactorings

    def __post_init__(self) -> None:
        self.data: dict[str, Any] = {}
        self.raised: list[tuple[str, Finding]] = []
        self.hops: dict[str, int] = {}

    def part(self, run: Run, name: str, **options: object) -> None:
        known = len(run.findings)
        self.data[name] = self.delegate(replace(run, selectors_vetted=True), name, **options).data
        self.raised += [(name, finding) for finding in run.findings[known:]]

    def measure(self) -> list[str]:
        """Run the parts, and give the ids of what they were to read."""
        run, listed = self.run, self.scope.listed()
        if not run[AGAINST]:  # before plan, so that a misspelt selector is refused at once
            self.scope.chosen(run, listed)
        if run[STATE] or run[AGAINST]:
            self.part(run, "plan")
            self.hops = self.data["plan"]["reached"]
        if run[AGAINST]:
            self.part(run, "diff")
            reach = frozenset(key for key in self.hops if run.reach is None or key in run.reach)
            run = replace(run, reach=reach)
            self.deferral.apply(reach)
            narrowed = reach & self.refactorings.reach(self.hops, self.data["diff"])
            self.data["below_refactorings"] = sorted(
                key for key in reach - narrowed if key.startswith("model.")
            )
            run = replace(run, reach=narrowed)
            listed = self.scope.listed()
        chosen = self.scope.chosen(run, listed)
        if self.data.get("plan", {}).get("verdict") not in ("breaking", "destructive"):
            self.scope.require_built(chosen, listed)  # else there is a verdict without a build
        self.part(run, "map", full=True, verify=True)
        self.part(run, "rows")
        self.part(run, "hazards")
        if run[AGAINST]:
            self._replay(run)
        self.part(run, "contracts")
        if run[MUTATE] or run[MIN_SCORE] is not None:
            self.part(run, "mutate")
        self.data |= {name: self.data["map"].pop(name) for name in ("objects", "joins")}
        self._assign_causes(listed, set(chosen))
        return chosen

    def _replay(self, run: Run) -> None:
        try:
            self.part(run, "replay")
        except NoScratch as error:
            run.notes.append(f"No incremental model was replayed. {error}")

    def _assign_causes(self, listed: list[Object], chosen: set[str]) -> None:
        project = self.compiled.with_columns(listed, *RELATIONS)
        lineage, known = ValueLineage(project, self.compiled.workspace.root), len(self.run.findings)
        objects = self.data["objects"]
        Causes(self.run, project, lineage, self.names, self.waivers, objects, listed).assign(chosen)
        self.raised += [("map", finding) for finding in self.run.findings[known:]]


def run_check(run: Run, checker: _Checker, accepted: AcceptedFindings, store: Store) -> Result:
    if run[ACCEPT] and run[AGAINST]:
        raise DexError("`accept` is for the project as it stands, so leave out `against`.")
    project, data, started = checker.scope.project, checker.data, now()
    known = bool(accepted.entries) or accepted.path.exists()
    chosen = checker.measure()
    coverage = Coverage(project, chosen, data, started)
    unmet = accepted.mark(run.findings)
    fixed = [entry for entry in unmet if coverage.has(entry)]
    if run[ACCEPT]:  # what plan finds belongs to one change, and a waiver stands by itself
        raised = [
            (part, checker.waivers.applied(f)) for part, f in checker.raised if part != "plan"
        ]
        entries = [acceptance(finding, part) for part, finding in raised if not finding["waived"]]
        accepted.save(entries + [entry for entry in unmet if entry not in fixed])
        accepted.mark(run.findings)

    findings = list(map(checker.waivers.applied, run.findings))
    concerns = ranked(findings, project, checker.hops)
    data |= {
        "checked_at": now(),
        "last_mutation": list(store.models("mutate", project.nodes).values()),
        "verdict": "fail" if failing(findings, run.options["fail_on"], only_new=True) else "pass",
        "items": [
            {"cause": each.cause, "severity": each.severity, "new": each.is_new}
            | {"findings": len(each.findings), "exposures": each.exposures}
            for each in concerns
        ],
        "baseline": accepted.path.name if known or run[ACCEPT] else None,
        "fixed": fixed,
    }
    over_cap = run.cost["bytes"]["left_out"] if run.cost["bytes"] else []
    narrowing = {option.name: run[option] for option in (SELECT, EXCLUDE) if run[option]}
    narrowing |= {option.name: [text] for option in (NAMED, AGAINST) if (text := run[option])}
    kept = Check(
        checked_at=data["checked_at"],
        findings=[
            {**finding, "part": part, "stamp": project.stamp(finding["node"])}
            for part, finding in checker.raised
        ],
        scope=narrowing,
        left_out=sorted({*run.cost["left_out"], *over_cap}),
    )
    record(store, project, kept, chosen, coverage, bool(narrowing or run[SCHEMAS]))
    return Result(data, report=partial(_report, run, concerns))


def _report(run: Run, concerns: list[Concern], envelope: Envelope) -> list[Block]:
    data = envelope["data"]
    levels = Counter(each.severity for each in concerns if each.is_new)
    new = "new " * bool(data["baseline"])
    title = f"{plural(levels['error'], new + 'error')}, {plural(levels['warn'], new + 'warning')}"
    verdict = "failed" if data["verdict"] == "fail" else "passed"
    items, shown = screen(concerns, bool(new), run[FORMAT] == "markdown")
    blocks: list[Block] = [{"heading": f"dbt-dex: {title}. The check {verdict}."}, *items]
    blocks += [{"text": " ".join(_outcomes(run, data, concerns))}]
    if run[ALL]:
        return [*blocks, *closing_blocks(envelope)]

    rest = [each for each in concerns if each.is_new][shown:]
    waived = sum(bool(finding["waived"]) for finding in envelope["findings"])
    hidden = [f"{counted(rest)}"] * bool(rest) + [f"{waived:,} waived"] * bool(waived)
    hidden += [plural(len(envelope["notes"]), "note")] * bool(envelope["notes"])
    if hidden:
        blocks += [{"text": f"Not shown: {'; '.join(hidden)}. `dbt-dex check --all` shows all."}]
    if (cost := data.get("cost")) and cost["left_out"]:
        going_on = f" To go on: {cost['command']}" if cost["command"] else ""
        blocks += [{"text": f"Left out for cost: {some(cost['left_out'], 3)}.{going_on}"}]
    return blocks


def _outcomes(run: Run, data: dict[str, Any], concerns: list[Concern]) -> list[str]:
    models = data["rows"]["models"]
    joins = [join for model in models for join in model["joins"]]
    lines = [
        f"Checked {plural(data['map']['summary']['profiled'], 'object')}, and"
        f" {sum(join['measured'] for join in joins)} of {plural(len(joins), 'join')} in"
        f" {plural(len(models), 'model')}."
    ]
    lines += [f"plan: {data['plan']['verdict']}."] if "plan" in data else []
    if counts := data.get("diff", {}).get("summary"):
        words = (f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n)
        lines.append(f"diff: {', '.join(words) or 'no model is edited'}.")
    if spared := data.get("below_refactorings"):
        lines.append(f"Not checked again, as below a refactoring: {plural(len(spared), 'model')}.")
    if listed := data.get("replay", {}).get("models"):
        done = sum(model["status"] != "not_compared" for model in listed)
        lines.append(f"Replayed {done} of {plural(len(listed), 'incremental model')}.")
    if "mutate" in data:
        lines.append(f"Tests kill {percent(data['mutate']['score'])} of the mutants.")
    if old := sum(len(each.findings) for each in concerns if not each.is_new):
        verb = "Wrote" if run[ACCEPT] else "Still there, as accepted:"
        lines.append(f"{verb} {plural(old, 'finding')} in {data['baseline']}.")
    if fixed := list(map(_named, data["fixed"])):
        then = "" if run[ACCEPT] else " `dbt-dex check --accept` records that."
        lines.append(f"Fixed: {some(fixed, 3)}.{then}")
    return lines


def _named(entry: Acceptance) -> str:
    place = ".".join(filter(None, [short_name(entry["node"]), entry.get("column")]))
    return f"{entry['rule']} in {place}"
