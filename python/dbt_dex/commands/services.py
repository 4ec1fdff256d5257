"""The shared parts that a command builds its steps from. These need no warehouse."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from dbt_dex.built.defer import Deferral
from dbt_dex.built.redaction import Redactor
from dbt_dex.changes.sides import Sides
from dbt_dex.core.command import Command
from dbt_dex.core.records import Finding
from dbt_dex.core.run import Run
from dbt_dex.core.warehouse import Access
from dbt_dex.core.workspace import Workspace
from dbt_dex.measure.pii import PiiTracer
from dbt_dex.profiler.calls import Budget, Catalog, Names, Selection, Sql, Waivers
from dbt_dex.profiler.host import Macros
from dbt_dex.project.compiled import Compiled
from dbt_dex.project.fingerprints import Fingerprints
from dbt_dex.project.manifest import Project
from dbt_dex.results.accepted import AcceptedFindings
from dbt_dex.results.store import Store
from dbt_dex.rules.locator import Locator


@dataclass
class Services:
    """The parts of one run. A command holds it, and gives each of its steps just what it needs."""

    run: Run
    workspace: Workspace
    project: Project
    macros: Macros
    session: Access | None
    parent: Self | None = None
    """Of the command that this one is a part of. They share what is costly to make."""

    def __post_init__(self) -> None:
        macros, run = self.macros, self.run
        self.accepted = AcceptedFindings(run, self.workspace)
        self.sql, self.names = Sql(macros), Names(macros, run)
        self.waivers, self.budget = Waivers(macros, run), Budget(macros, run)
        self.catalog, self.selection = Catalog(macros, run), Selection(macros, run, self.project)
        self.pii_tracer = PiiTracer(self.workspace, self.names, self.waivers)
        compiler = self.session.compiler if self.session else None
        self.store: Store = (
            self.parent.store
            if self.parent
            else Store(
                self.workspace,
                Fingerprints(self.project, self.workspace, compiler),
                keeps=not run.slice,
            )
        )
        self.compiled = Compiled(self.project, compiler, self.workspace)
        self.redactor = Redactor(self.workspace, compiler)
        self.deferral = Deferral(self.project, self.workspace, self.catalog, compiler)

    def part(self, command: Command, run: Run, **options: object) -> Self:
        """For another command that works within `run`: with its options, findings and budget."""
        given = {k: v for k, v in (run.options | options).items() if k in command.options}
        run = replace(run, command=command.name, options=command.read_options(given))
        return replace(self, run=run, parent=self)

    def settled(self, finding: Finding) -> Finding:
        """A copy with its place in the author's files, and with any waiver of it."""
        return self.locator.placed(self.waivers.applied(finding))

    @cached_property
    def locator(self) -> Locator:
        return self.parent.locator if self.parent else Locator(self.workspace, self.project)

    @cached_property
    def sides(self) -> Sides:
        if self.parent:
            return self.parent.sides
        warehouse = self.session.warehouse if self.session else None
        return Sides(self.workspace, self.compiled, self.waivers, warehouse)
