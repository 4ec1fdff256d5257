"""A model under test: its variants, its mutants and the tests that could kill them."""

import re
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from dbt_dex.analysis.positions import SourceLines, source_text
from dbt_dex.commands.mutate.results import basis
from dbt_dex.commands.mutate.sites import Defect, Variant
from dbt_dex.core.errors import CompileError
from dbt_dex.core.lab import Lab, Trial
from dbt_dex.core.warehouse import Compiler, Warehouse
from dbt_dex.core.workspace import Workspace
from dbt_dex.project.manifest import RELATIONS, Node, Project
from dbt_dex.sql.parse import NotUnderstood
from dbt_dex.sql.renamed import keeping_names


@dataclass(eq=False)
class Mutant:
    id: str
    defect: Defect
    variant: Variant
    incremental: bool
    """Whether the defect is in the `is_incremental()` branch."""
    record: dict[str, Any]


@dataclass(eq=False)
class Subject:
    node: Node
    source: str
    record: dict[str, Any]
    mutants: list[Mutant] = field(default_factory=list)
    units: dict[str, Variant] = field(default_factory=dict)
    variants: list[Variant] = field(default_factory=list)

    @property
    def full(self) -> Variant:
        """The model as a full refresh runs it."""
        return self.variants[0]

    def trial(
        self, lab: Lab, name: str, variant: Variant, defect: Defect | None, **rest: Any
    ) -> Trial:
        sql = variant.mutated(defect) if defect else variant.sql
        if rest.get("history"):
            this = exp.to_table(self.node.raw["relation_name"], dialect=variant.dialect)
            whole_name = re.escape(this.sql(variant.dialect)) + r"(?![\w$])"
            sql = lab.relation(name).join(re.split(whole_name, sql))
            sql = keeping_names(sql, {name: self.node.raw["relation_name"]}, variant.dialect)
        units = {}
        for key, unit in {} if rest.get("downstream") else self.units.items():
            if not defect:
                units[key] = unit.sql
            elif counterpart := unit.counterpart(defect, variant):
                units[key] = unit.mutated(counterpart)
        return Trial(name, self.node.id, sql, units=units, **rest)

    def load_units(self, project: Project, lab: Lab) -> None:
        for test in project.children[self.node.id]:
            if test.kind == "unit_test" and test.config.get("enabled", True):
                try:
                    self.units[test.id] = Variant(lab.unit_sql(test.id), self.full.dialect)
                except (CompileError, NotUnderstood) as error:
                    self.record["excluded_tests"][test.id] = str(error)


@dataclass
class SubjectReader:
    project: Project
    workspace: Workspace
    warehouse: Warehouse
    compiler: Compiler

    def read(self, node: Node) -> Subject:
        record: dict[str, Any] = {"node": node.id, "path": node.path, "excluded_tests": {}}
        record |= dict.fromkeys(("score", "engine", "not_mutated", "not_compared", "caution"))
        record |= {"tests": 0, "left_out": 0, "basis": basis(self.project, node.id)}
        source, seen = source_text(self.workspace.root, node), set()
        subject = Subject(node, source, record)
        has_branch = node.materialized == "incremental"
        has_branch &= node.config.get("incremental_strategy") != "microbatch"
        try:
            if node.raw["language"] != "sql":
                raise NotUnderstood("it is a Python model")
            for incremental in (False, True) if has_branch else (False,):
                sql = self.compiler.compile(node.id, incremental)
                variant = Variant(
                    sql, self.warehouse.dialect, source, self.compiler.fetched(node.id)
                )
                subject.variants.append(variant)
                lines = SourceLines(source, sql)
                for defect in (each for each in variant.defects.values() if each.key not in seen):
                    seen.add(defect.key)
                    said = _describe(node, defect, lines.of(defect.place), incremental)
                    subject.mutants.append(Mutant(said["id"], defect, variant, incremental, said))
        except (CompileError, NotUnderstood) as error:
            record["not_mutated"], subject.mutants = str(error), []
        return subject


def _describe(node: Node, defect: Defect, line: int | None, incremental: bool) -> dict[str, Any]:
    where = f", in the CTE {defect.cte}" if defect.cte else ""
    return {
        "id": defect.id(node.id),
        "operator": defect.operator.name,
        "description": defect.description + where + (", in an incremental run" * incremental),
        "cte": defect.cte,
        "line": line,
        "caught_by": defect.operator.caught_by,
        "status": None,
        "killed_by": [],
        "warned_by": [],
        "killed_downstream_by": None,
        "equivalence": None,
        "comparison": None,
    }


def parents_of(project: Project, node: Node) -> list[Node]:
    """The parents that hold rows, which a function or a metric does not."""
    known = (project.nodes.get(key) for key in node.parents)
    return [parent for parent in known if parent and parent.kind in RELATIONS]


def data_tests(project: Project, models: list[str]) -> list[str]:
    """The tests that `dbt build` runs with these models, also another model's `relationships`."""
    children = (child for model in models for child in project.children[model])
    return sorted({child.id for child in children if child.kind == "test"})


def readers(project: Project, node: Node) -> list[str]:
    """The SQL models downstream of `node`."""
    found = [node.id]
    for key in found:
        models = (c for c in project.children[key] if c.kind == "model" and c.id not in found)
        found += [child.id for child in models if child.raw["language"] == "sql"]
    return found[1:]
