"""What `hazards` and `rows` report. A test of what happens there would lock in a bug."""

from dataclasses import dataclass, replace

from dbt_dex.commands.hazards import HAZARDS_COMMAND
from dbt_dex.commands.hazards.command import review_models
from dbt_dex.commands.rows import ROWS_COMMAND
from dbt_dex.commands.rows.command import run_rows
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.progress import progress
from dbt_dex.core.records import Finding
from dbt_dex.mutation.behaviours import keeps_unmatched
from dbt_dex.mutation.mutant import Mutant
from dbt_dex.project.manifest import Node
from dbt_dex.witness.claims import Check, Prover
from dbt_dex.witness.inputs import Fixture


@dataclass
class KnownFaults:
    """The rule that is raised at each line of each model, and what rows show its bug."""

    services: WarehouseServices

    def __post_init__(self) -> None:
        self._rules: dict[tuple[str, int | None], str] = {}
        self._checks: dict[str, list[tuple[Prover, list[Check]]]] = {}
        self._of_rows: set[str] = set()
        self._witnessed: set[tuple[str, int | None]] = set()

    def find(self, models: list[Node]) -> None:
        if not models:
            return
        progress("looking for faults that a test must not lock in")
        aside = self.services.run.aside(select=[], exclude=[], selector=None, suggest_tests=None)
        run = replace(aside, reach=frozenset(each.id for each in models), selectors_vetted=True)
        for review in review_models(self.services.part(HAZARDS_COMMAND, run)):
            for hazard, finding in review.proven:
                if review.model and hazard.checks and _is_open(self.services.settled(finding)):
                    checks = self._checks.setdefault(review.node.id, [])
                    checks.append((review.model.prover, hazard.checks))
                    self._witnessed.add((review.node.id, finding["line"]))
        of_hazards = len(run.findings)
        run_rows(self.services.part(ROWS_COMMAND, run))
        self._of_rows |= {each["rule"] for each in run.findings[of_hazards:]}
        for finding in filter(_is_open, map(self.services.settled, run.findings)):
            if finding.get("line"):
                self._rules[finding["node"], finding["line"]] = finding["rule"]

    def under(self, model: Node, mutant: Mutant) -> str | None:
        found = (self._rules.get((model.id, line)) for line in sorted(mutant.lines))
        # Whatever today's rows do at an outer join, it is right to keep those with no match.
        harmless = self._of_rows if keeps_unmatched(mutant.defect) else ()
        return next((rule for rule in found if rule and rule not in harmless), None)

    def bars(self, model: Node, mutant: Mutant) -> bool:
        """Whether a test that kills it would depend on a fault that `shows` cannot look for.

        Any test with a row kills an inverted filter.
        """
        places = {(model.id, line) for line in mutant.lines} & self._rules.keys()
        is_gross = mutant.defect.operator.name == "predicate_negated"
        return bool(self.under(model, mutant)) and not is_gross and not places <= self._witnessed

    def shows(self, model: Node, fixture: Fixture) -> bool:
        """Whether these rows are a witness of one of the model's hazards."""
        return any(
            prover.shows(checks, fixture) for prover, checks in self._checks.get(model.id, [])
        )


def _is_open(finding: Finding) -> bool:
    """No suggested test holds a tie, so none breaks when a tie is settled."""
    is_open = finding["severity"] != "info" and not finding["waived"]
    return is_open and finding["rule"] != "unstable_pick"
