"""For each model: search for tests, have dbt confirm them, and write them."""

import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

from dbt_dex.analysis.fixtures import files
from dbt_dex.analysis.fixtures.bench import Bench
from dbt_dex.analysis.fixtures.inputs import InputReader
from dbt_dex.analysis.fixtures.invent import Inventor
from dbt_dex.analysis.fixtures.unit_tests import definition
from dbt_dex.analysis.knowledge import Knowledge
from dbt_dex.commands.mutate.sites import Variant
from dbt_dex.commands.mutate.subject import Mutant, Subject, parents_of
from dbt_dex.commands.mutate.suggest.data_tests import data_tests_for
from dbt_dex.commands.mutate.suggest.search import Case, Search
from dbt_dex.core.errors import CompileError
from dbt_dex.core.kinds import COUNT
from dbt_dex.core.lab import Lab
from dbt_dex.core.phrases import short_name
from dbt_dex.core.progress import progress
from dbt_dex.core.run import Run
from dbt_dex.core.settings import Setting
from dbt_dex.core.store import Store
from dbt_dex.core.warehouse import Compiler, Warehouse
from dbt_dex.profiler.calls import Budget, Names, Sql
from dbt_dex.project.manifest import Node, Project
from dbt_dex.sql.parse import NotUnderstood, inlined_model

SUGGEST_PATIENCE = Setting(
    "suggest_patience",
    COUNT,
    90,
    "Invented fixtures in a row that may kill nothing before a model's search ends. A count, so"
    " that runs repeat.",
)


@dataclass
class Suggester:
    run: Run
    project: Project
    warehouse: Warehouse
    compiler: Compiler
    store: Store
    budget: Budget
    names: Names
    sql: Sql
    knowledge: Knowledge
    reader: InputReader

    def suggest(self, lab: Lab, subjects: list[Subject], folder: Path) -> dict[str, Any]:
        def work(subject: Subject) -> Path | None:
            node, survivors = subject.node, _survivors(subject)
            path = files.path_for(folder, node)
            tests, parents = [], parents_of(self.project, node)
            reason = "no invented fixture told it from the model; it may be equivalent"
            if not parents:
                reason = "it reads no input that a fixture could make small"
            if obstacle := files.obstacle(path, node):
                reason = obstacle
            elif re.search(r"run_started_at|invocation_id|modules\.datetime", node.raw["raw_code"]):
                reason = "its SQL changes with each invocation"
            elif any(not inlined_model(leaf) for v in subject.variants for leaf in v.fetched):
                reason = "a test would copy what its macros read from the warehouse"
            else:
                progress(f"inventing tests for {short_name(node.id)}")
                try:
                    for incremental in (False, True):
                        if mutants := [m for m in survivors if m.incremental == incremental]:
                            tests += self._tests(lab, node, mutants)
                except (NotUnderstood, CompileError) as error:
                    reason = str(error)
            subject.record["suggested_data_tests"] = (
                []
                if self.budget.is_limited
                else data_tests_for(self.warehouse, self.names, subject, parents)
            )
            for mutant in (each for each in survivors if not each.record.get("suggested_test")):
                mutant.record.setdefault("not_killed_because", reason)
            if tests:
                with self.store.locked("suggest"):  # another shard may be adding to the same file
                    if (earlier := files.earlier_tests(path)) is not None:
                        files.write_tests(
                            path,
                            files.SUGGESTED,
                            list({t["name"]: t for t in earlier + tests}.values()),
                        )
            return path if tests else None

        written = self.warehouse.each(
            work, [subject for subject in subjects if _survivors(subject)]
        )
        records = [mutant.record for subject in subjects for mutant in _survivors(subject)]
        return {
            "files": [str(path) for path in written if path],
            "tests": len({record.get("suggested_test") for record in records} - {None}),
            "killed": sum("suggested_test" in record for record in records),
            "remaining": sum("suggested_test" not in record for record in records),
        }

    def _tests(self, lab: Lab, node: Node, mutants: list[Mutant]) -> list[dict[str, Any]]:
        incremental, tests = mutants[0].incremental, []
        over = self.knowledge.over(node, incremental)
        bench = Bench(self.warehouse, self.sql, over, self.reader.read(over))
        texts = {
            m: over.runnable(self.knowledge.slotted(m.variant.mutated(m.defect), over.parents))
            for m in mutants
        }
        search = Search(bench, Inventor(self.names, bench), texts)
        for case in search.cases(Random(node.id), self.run[SUGGEST_PATIENCE]):
            kills = _confirmed(lab, node, _definition(bench, case), case.kills)
            for mutant in set(case.kills) - set(kills):
                mutant.record["not_killed_because"] = "dbt did not confirm the test that was found"
            if kills:
                tests.append(_definition(bench, replace(case, kills=kills)))
                for mutant in kills:
                    mutant.record["suggested_test"] = tests[-1]["name"]
        return tests


def _survivors(subject: Subject) -> list[Mutant]:
    return [mutant for mutant in subject.mutants if mutant.record["status"] == "survived"]


def _confirmed(lab: Lab, node: Node, test: dict[str, Any], kills: list[Mutant]) -> list[Mutant]:
    """The mutants that fail the test under dbt's own runner, if the model passes it."""
    key = lab.add_unit_test(node.id, test)
    try:
        unit = Variant(lab.unit_sql(key), kills[0].variant.dialect)
    except (CompileError, NotUnderstood):
        return []
    if lab.run_unit_test(node.id, key, unit.original) != "pass":
        return []
    return [
        mutant
        for mutant in kills
        if (defect := unit.counterpart(mutant.defect, mutant.variant))
        and lab.run_unit_test(node.id, key, unit.mutated(defect)) == "fail"
    ]


def _definition(bench: Bench, case: Case) -> dict[str, Any]:
    operators = list(dict.fromkeys(mutant.defect.operator.name for mutant in case.kills))
    digest = hashlib.sha256(repr([mutant.id for mutant in case.kills]).encode()).hexdigest()[:6]
    defects = "".join(f"- {mutant.record['description']}\n" for mutant in case.kills)
    name = f"guards_{'_and_'.join(operators[:2])}_{digest}"
    return definition(bench, name, f"Fails when:\n{defects}", case.fixture, case.expected)
