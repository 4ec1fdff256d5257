"""What the commands have stored, held against the project as it is now."""

from dataclasses import dataclass, replace
from typing import Any

from dbt_dex.commands.check.results import is_measured, load_check, visits
from dbt_dex.commands.mutate.results import basis, report_survivor
from dbt_dex.core.accepted import AcceptedFindings, identity
from dbt_dex.core.records import Finding
from dbt_dex.core.run import Run
from dbt_dex.core.store import Model, Store, load
from dbt_dex.measure.pii import Pii
from dbt_dex.measure.stored_map import load_map
from dbt_dex.profiler.calls import Waivers
from dbt_dex.project.manifest import RELATIONS, Project
from dbt_dex.project.relations import node_key
from dbt_dex.report.pages import NOT_CHECKED, OUTDATED
from dbt_dex.rules.profile.pii import PII

_BY_MODEL = ("rows", "hazards", "replay", "diff")


@dataclass
class Ledger:
    run: Run
    project: Project
    store: Store
    waivers: Waivers
    accepted: AcceptedFindings

    def read(self) -> None:
        project, store = self.project, self.store
        check = load_check(store)
        assert check, "check stores its findings"
        self.check, self.visits, self.map = check, visits(check, project), load_map(store)
        self.parts = {name: store.models(name, project.nodes) for name in _BY_MODEL}
        if "checked" not in check:  # which cannot have read what was added since
            mapped = (
                key for obj in (self.map["objects"] if self.map else []) for key in obj["nodes"]
            )
            self.visits = {
                k: self.visits[k] for k in {*mapped, *self.parts["rows"]} & self.visits.keys()
            }
        self.diff = load(store.path("diff"), dict[str, Any], "Delete it.")
        mutated = store.models("mutate", project.nodes)
        self.mutated = {k: m for k, m in mutated.items() if m.get("basis") == basis(project, k)}
        self.once_mutated = mutated.keys() - self.mutated.keys()
        # A seed and a source can name one table, whose page is that of the node that builds it.
        nodes = sorted(
            project.of_kind(*RELATIONS), key=lambda node: (node.kind == "source", node.id)
        )
        builders: dict[str, str] = {}
        self.owner = {n.id: builders.setdefault(node_key(n) or n.id, n.id) for n in nodes}

    def is_outdated(self, key: str, stamp: str | None) -> bool:
        return bool(stamp) and key in self.project.nodes and stamp != self.project.stamp(key)

    def state(self, key: str) -> str | None:
        if key not in self.visits:
            return NOT_CHECKED
        if (flow := self.parts["rows"].get(key)) and flow["status"] in ("unbuilt", "not_checked"):
            return NOT_CHECKED
        return OUTDATED if self.is_outdated(key, self.visits[key]["stamp"]) else None

    def survivors(self, key: str) -> list[Model]:
        mutants = self.mutated.get(key, {}).get("mutants", [])
        return [mutant for mutant in mutants if mutant["status"] == "survived"]

    def findings(self, pii: Pii) -> list[Finding]:
        """Under today's waivers. A command that ran alone since the check has the last word."""
        own = {
            (part, k): m
            for part in _BY_MODEL
            for k, m in self.parts[part].items()
            if "findings" in m
        }
        causes = {identity(each): each.get("cause") for each in self.check["findings"]}
        raised = {identity(each) for model in own.values() for each in model["findings"]}

        def stands(finding: Finding) -> bool:
            """Release 0.1.0 stored no part, and had of these only `rows`."""
            rule, is_of_rows = finding["rule"], finding["rule"] in ("row_loss", "row_fanout")
            part = finding.get("part") or ("rows" if is_of_rows else "")
            if rule == "surviving_mutant" or part == "diff" or identity(finding) in raised:
                return False
            record = own.get((part, finding["node"]))
            if not record or rule == "untested_key":
                return True
            return finding["severity"] != "info" and not is_measured(record)

        found = list(filter(stands, self.check["findings"]))
        for model in own.values():
            for each in model["findings"]:
                cause = causes.get(identity(each)) or each.get("cause")
                found.append(each | {"stamp": model["stamp"]} | ({"cause": cause} if cause else {}))
        for key in self.mutated:  # survivors outlast any one check
            for mutant in self.survivors(key):
                report_survivor(replace(self.run, findings=found), key, mutant)
        exists = (
            f
            for f in found
            if "verdict" in f
            or f["node"] in self.project.nodes
            or f["node"].partition(".")[0] not in RELATIONS
        )
        findings = [self._judged(each, pii) for each in exists]
        self.accepted.mark(findings)
        return findings

    def _judged(self, finding: Finding, pii: Pii) -> Finding:
        """`plan` has waived what was acknowledged. A flag's waiver covers the column's copies."""
        waived = finding["waived"] if "verdict" in finding else None
        spot = finding["node"], (finding["column"] or "").lower()
        if finding["rule"] == PII.name and spot in pii.excused:
            waived = pii.excused[spot]
        judged = self.waivers.applied({**finding, "waived": waived})
        judged.pop("part", None)
        judged["outdated"] = self.is_outdated(finding["node"], judged.pop("stamp", None))
        return judged
