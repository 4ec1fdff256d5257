"""A model under test: its variants, its mutants and the tests that could kill them."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from sqlglot import exp

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.commands.mutate.results import basis, score
from dbt_dex.core.errors import CompileError
from dbt_dex.core.lab import Lab, Trial
from dbt_dex.core.run import now
from dbt_dex.core.workspace import Workspace
from dbt_dex.mutation.source_sites import Site, SourceSites
from dbt_dex.mutation.variant import Defect, Variant
from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.positions import source_text
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.sql.parse import NotUnderstood
from dbt_dex.sql.patching import with_stand_ins


@dataclass(eq=False)
class Mutant:
    id: str
    defect: Defect
    variant: Variant
    incremental: bool
    """Whether the defect is in the `is_incremental()` branch."""
    record: dict[str, Any]
    lines: set[int]
    """Those of the author's file that its SQL stands on, or else 0."""


@dataclass(eq=False)
class ModelUnderTest:
    node: Node
    source: str
    record: dict[str, Any]
    texts: list[str] = field(default_factory=list)
    """Its compiled SQL: for a full refresh, then for an incremental run."""
    variants: list[Variant] = field(default_factory=list)
    mutants: list[Mutant] = field(default_factory=list)
    """Those that this run is about."""
    ids: list[str] = field(default_factory=list)
    """Of all its mutants."""
    units: dict[str, Variant] = field(default_factory=dict)
    unit_words: dict[str, set[str]] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    """What is stored beside the record, to tell whether it still holds."""
    recalled: int = 0
    has_failed: bool = False
    """Whether an error is why it was not mutated."""
    is_whole: bool = False
    """Whether `record` is a stored result that leaves nothing to do."""
    _started_at: str = field(default_factory=now)
    _slotted: dict[BoundModel, Variant] = field(default_factory=dict)

    @property
    def full(self) -> Variant:
        """The model as a full refresh runs it."""
        return self.variants[0]

    @property
    def survivors(self) -> list[Mutant]:
        found = (each for each in self.mutants if each.record["status"] == "survived")
        return [each for each in found if not each.record.get("equivalent_because")]

    def slotted(self, bound: BoundModel) -> Variant:
        """The model as it reads invented rows."""
        if bound not in self._slotted:
            self._slotted[bound] = Variant(bound.text, bound.dialect)
        return self._slotted[bound]

    def result(self) -> dict[str, Any]:
        if self.is_whole:
            return self.record
        judged = [each.record for each in self.mutants if each.record["status"]]
        mutants = [each for each in judged if not each.get("equivalent_because")]
        return self.record | {
            "mutants": mutants,
            "equivalent": [each for each in judged if each.get("equivalent_because")],
            "left_out": len(self.ids) - len(judged),
            "score": score(mutants),
            "measured_at": self._started_at,
        }

    def trial(
        self, lab: Lab, name: str, variant: Variant, mutant: Mutant | None, **rest: Any
    ) -> Trial:
        sql = variant.mutated(mutant.defect) if mutant else variant.sql
        if rest.get("history"):
            this = exp.to_table(self.node.relation_name, dialect=variant.dialect)
            stand_ins = {this.sql(variant.dialect): lab.relation(name)}
            sql = with_stand_ins(sql, stand_ins, variant.dialect)
        units, words = {}, _words(mutant.record["description"] if mutant else "")
        for key in sorted(self.units, key=lambda key: -len(words & self.unit_words[key])):
            unit = self.units[key]
            if not mutant:
                units[key] = unit.sql
            elif counterpart := unit.counterpart(mutant.defect, variant):
                units[key] = unit.mutated(counterpart)
        return Trial(name, self.node.id, sql, units=units, **rest)

    def load_units(self, project: Project, lab: Lab) -> None:
        for test in project.children[self.node.id]:
            if test.kind == "unit_test" and test.config.get("enabled", True):
                try:
                    self.units[test.id] = Variant(lab.unit_sql(test.id), self.full.dialect)
                    self.unit_words[test.id] = _words(f"{test.name} {test.raw.get('description')}")
                except (CompileError, NotUnderstood) as error:
                    self.record["excluded_tests"][test.id] = str(error)


@dataclass
class ModelReader:
    workspace: Workspace
    knowledge: Knowledge

    def read(self, node: Node) -> ModelUnderTest:
        """Compile it."""
        record: dict[str, Any] = {"node": node.id, "path": node.path, "excluded_tests": {}}
        record |= dict.fromkeys(("score", "engine", "not_mutated", "not_compared", "caution"))
        record |= {"tests": 0, "basis": basis(self.knowledge.project, node.id)}
        subject = ModelUnderTest(node, source_text(self.workspace.root, node), record)
        has_branch = node.materialized == "incremental"
        has_branch &= node.config.get("incremental_strategy") != "microbatch"
        try:
            if node.language != "sql":
                raise NotUnderstood("it is a Python model")
            runs = (False, True) if has_branch else (False,)
            subject.texts = [self.knowledge.compiler.compile(node.id, each) for each in runs]
        except (CompileError, NotUnderstood) as error:
            record["not_mutated"], subject.has_failed = str(error), isinstance(error, CompileError)
        return subject

    def find_mutants(self, subject: ModelUnderTest) -> None:
        node, knowledge, seen = subject.node, self.knowledge, set[object]()
        try:
            for incremental, sql in zip((False, True), subject.texts, strict=False):
                fetched, types = knowledge.fetched(node), self._types(node)
                variant = Variant(sql, knowledge.dialect, subject.source, fetched, types)
                subject.variants.append(variant)
                for site in SourceSites(variant).sites() if variant.defects else []:
                    if site.defect.key not in seen:
                        said = _describe(node, site, incremental)
                        subject.mutants.append(
                            Mutant(said["id"], site.defect, variant, incremental, said, site.lines)
                        )
                seen |= variant.defects.keys()
        except (CompileError, NotUnderstood) as error:
            subject.record["not_mutated"], subject.mutants = str(error), []
        subject.ids = [mutant.id for mutant in subject.mutants]

    def _types(self, node: Node) -> dict[str, str]:
        """For each name of a column upstream, its type in the nearest relation that has it."""
        built, above = self.knowledge.built, self.knowledge.project.ancestors(node)
        columns = (built.get(each.id, {}).items() for each in reversed(above))
        return {name.lower(): kind for each in columns for name, kind in each}


def _describe(node: Node, site: Site, incremental: bool) -> dict[str, Any]:
    defect = site.defect
    where = f", in the CTE {defect.cte}" if defect.cte else ""
    where += ", and so wherever its line of Jinja expands" * bool(defect.copies)
    return {
        "id": defect.id(node.id),
        "operator": defect.operator.name,
        "description": defect.description + where + (", in an incremental run" * incremental),
        "cte": defect.cte,
        "line": site.line,
        "diff": site.diff,
        "caught_by": defect.operator.caught_by,
        "status": None,
        "killed_by": [],
        "warned_by": [],
        "killed_downstream_by": None,
        "equivalence": None,
        "comparison": None,
    }


def _words(text: str) -> set[str]:
    """Single words and pairs of them."""
    words = re.findall(r"[a-z0-9]+|[^\w\s]", text.lower())
    return {*words, *map(" ".join, pairwise(words))}


def data_tests(project: Project, models: list[str]) -> list[str]:
    """The tests that `dbt build` runs with these models, also another model's `relationships`."""
    children = (child for model in models for child in project.children[model])
    return sorted({child.id for child in children if child.kind == "test"})


def readers(project: Project, node: Node) -> list[str]:
    """The SQL models downstream of `node`."""

    def is_sql_model(key: str) -> bool:
        return project.nodes[key].kind == "model" and project.nodes[key].language == "sql"

    return list(filter(is_sql_model, project.graph.descendants(node.id, through=is_sql_model)))
