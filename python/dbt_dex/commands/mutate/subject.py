"""A model under test: its variants, its mutants and the tests that could kill them."""

import re
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from sqlglot import exp

from dbt_dex.commands.mutate.sites import Defect, Variant
from dbt_dex.core.errors import CompileError
from dbt_dex.core.lab import Lab, Trial
from dbt_dex.core.run import Site
from dbt_dex.project.files import model_text
from dbt_dex.project.manifest import RELATIONS, Node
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

    def load_units(self, site: Site, lab: Lab) -> None:
        for test in site.project.children[self.node.id]:
            if test.kind == "unit_test" and test.config.get("enabled", True):
                try:
                    self.units[test.id] = Variant(lab.unit_sql(test.id), site.warehouse.dialect)
                except (CompileError, NotUnderstood) as error:
                    self.record["excluded_tests"][test.id] = str(error)


def read_subject(site: Site, node: Node) -> Subject:
    record: dict[str, Any] = {"node": node.id, "path": node.path, "excluded_tests": {}}
    record |= dict.fromkeys(("score", "engine", "not_mutated", "not_compared", "caution"))
    subject = Subject(node, record | {"tests": 0, "left_out": 0, "basis": basis(site, node.id)})
    if node.raw["language"] != "sql":
        subject.record["not_mutated"] = "it is a Python model"
        return subject

    source, seen = source_text(site, node), set()
    has_branch = node.materialized == "incremental"
    has_branch &= node.config.get("incremental_strategy") != "microbatch"
    try:
        for incremental in (False, True) if has_branch else (False,):
            sql = site.dbt.compile(node.id, incremental)
            variant = Variant(sql, site.warehouse.dialect, source, site.dbt.fetched(node.id))
            subject.variants.append(variant)
            line_of = variant.line_finder(source)
            for defect in (each for each in variant.defects.values() if each.key not in seen):
                seen.add(defect.key)
                record = _describe(node, defect, line_of(defect), incremental)
                subject.mutants.append(Mutant(record["id"], defect, variant, incremental, record))
    except (CompileError, NotUnderstood) as error:
        subject.record["not_mutated"], subject.mutants = str(error), []
    return subject


def basis(site: Site, model: str) -> str:
    """Changes when the model's own text does, or when it gains or loses a test."""
    tests = sorted(c.id for c in site.project.children[model] if c.kind in ("test", "unit_test"))
    text = site.project.nodes[model].raw["raw_code"]
    return sha256(repr([text, tests]).encode()).hexdigest()[:16]


def source_text(site: Site, node: Node) -> str:
    """The user's file, whose leading blank lines dbt strips from `raw_code`."""
    text = model_text(site.root, node)
    return str(node.raw["raw_code"]) if text is None else text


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


def parents_of(site: Site, node: Node) -> list[Node]:
    """The parents that hold rows, which a function or a metric does not."""
    known = (site.project.nodes.get(key) for key in node.parents)
    return [parent for parent in known if parent and parent.kind in RELATIONS]


def data_tests(site: Site, models: list[str]) -> list[str]:
    """The tests that `dbt build` runs with these models, also another model's `relationships`."""
    children = (child for model in models for child in site.project.children[model])
    return sorted({child.id for child in children if child.kind == "test"})


def readers(site: Site, node: Node) -> list[str]:
    """The SQL models downstream of `node`."""
    found = [node.id]
    for key in found:
        models = (c for c in site.project.children[key] if c.kind == "model" and c.id not in found)
        found += [child.id for child in models if child.raw["language"] == "sql"]
    return found[1:]
