"""Find tests that kill the surviving mutants, have dbt confirm the best, and write them.

1. `hazards` and `rows` run first. No test is made for a line with an open error or warning of
   theirs, and none has rows that would show such a bug.
2. A data test is written where it passes on the model and fails on a survivor today: a key, a
   column that is never null, a parent's row count or total, or a date spine's length and gaps.
   Only what the SQL is built to give is proposed, so that none passes by luck.
3. For the other survivors, stories are invented at the sources and carried down by the project's
   SQL (`witness/stories`). Only column types come from the warehouse. Where they stop telling
   further mutants, stories start at the model's grandparents, so its parents' SQL still makes
   every row. One statement runs all of a model's mutants, each behind a CASE, on many stories.
4. Stories are cut down to cases of one behaviour (`witness/cases.py`). A case expects nothing that
   changes by chance, with ties, with the target or with the order of rows, and nothing that reads
   the clock, unless the model calls dbt's `current_timestamp`, which the test then overrides.
5. Cases are ranked by the mutants that they add, for their length, with a fifth more if a model
   downstream reads what they show. They are written until the file is twice as long as the model.
6. A mutant's own SQL must give other rows on the case in your warehouse, and dbt's own runner must
   pass the test on the model.

A macro that asks the catalog for a parent's columns, as `dbt_utils.star` does, finds none in a
unit test. The test overrides it with today's list, provided that the list holds only columns
and no logic. A model whose Jinja depends on `flags.WHICH` gets no unit test, since a build may
render it another way.

The search is seeded and bounded by `suggest_patience`, so the same project and selection give the
same files. dbt reads a package model's unit tests only inside that package. With a budget, each
mutant's search is priced at 30 statements of 1,000 cells, and its data tests at one more run of
the model.
"""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

from dbt_dex.commands.mutate import ALL_TESTS
from dbt_dex.commands.mutate.known_faults import KnownFaults
from dbt_dex.commands.mutate.model import ModelUnderTest
from dbt_dex.commands.mutate.selection import HELD_BACK, BestTests
from dbt_dex.commands.mutate.unit_test_writer import UnitTestWriter
from dbt_dex.commands.mutate.verdict_cache import VerdictCache
from dbt_dex.core.command import SUGGEST_TESTS
from dbt_dex.core.errors import CompileError
from dbt_dex.core.files import write_atomically
from dbt_dex.core.lab import Lab
from dbt_dex.core.phrases import short_name
from dbt_dex.core.progress import progress
from dbt_dex.core.run import Run
from dbt_dex.core.settings import SUGGEST_PATIENCE
from dbt_dex.core.workspace import Workspace
from dbt_dex.measure.data_tests import DataTests
from dbt_dex.mutation.mutant import Mutant
from dbt_dex.mutation.naming import test_name
from dbt_dex.mutation.records import MutantRecord, SuggestedDataTest, Suggestions
from dbt_dex.sql.parse import NotUnderstood, inlined_model
from dbt_dex.witness import files
from dbt_dex.witness.differences import search_together
from dbt_dex.witness.inputs import InputReader
from dbt_dex.witness.runner import FixtureRunner
from dbt_dex.witness.stories.steps import Steps
from dbt_dex.witness.unit_tests import UnitTest, ref_of

TOGETHER = 80
"""The most models whose stories are in memory at once."""


@dataclass
class Suggester:
    """Writes the unit tests and data tests that kill surviving mutants."""

    run: Run
    workspace: Workspace
    verdicts: VerdictCache
    reader: InputReader
    data_tests: DataTests
    faults: KnownFaults

    def __post_init__(self) -> None:
        self._knowledge = self.reader.knowledge
        self._folder = self.workspace.root / (self.run[SUGGEST_TESTS] or "")
        self._runners: list[FixtureRunner] = []

    def stamp(self, model: ModelUnderTest) -> str:
        """Changes with the settings of the search, and with the files that it wrote."""
        paths = [files.path_for(self._folder, model.node), *self._data_files(model)]
        found = [path.is_file() and path.read_bytes() for path in paths]
        parts = self.run[SUGGEST_TESTS], self.run[ALL_TESTS], self.run[SUGGEST_PATIENCE], found
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def _data_files(self, model: ModelUnderTest) -> list[Path]:
        stem = files.path_for(self._folder, model.node).stem
        return sorted(self._data_folder.glob(f"{stem}__*.sql"))

    @cached_property
    def _data_folder(self) -> Path:
        return files.data_test_folder(self.workspace.root, self._folder)

    def suggest(self, lab: Lab, models: list[ModelUnderTest]) -> None:
        self.faults.find([each.node for each in models if each.survivors])
        by_id, numbers = {each.node.id: each for each in models}, count(1)
        ordered = [by_id[key] for key in self._knowledge.project.graph.in_order(by_id)]
        warehouse = self._knowledge.reading.warehouse

        def write(model: ModelUnderTest) -> None:
            if writers[model]:
                progress(
                    f"writing tests for {short_name(model.node.id)}", next(numbers), len(models)
                )
                self._write_unit_tests(lab, model, writers[model], read[model])
            model.state["suggested"] = self.stamp(model)
            self.verdicts.keep(model)

        for start in range(0, len(ordered), TOGETHER):
            part, steps = ordered[start : start + TOGETHER], Steps(self.reader)
            writers = {model: self._writers(steps, model) for model in part}
            read = {model: self._read_below(model) for model in part if writers[model]}
            everyone = [writer for each in writers.values() for writer in each]
            self._runners += [writer.runner for writer in everyone]
            search_together(steps, [each.search for each in everyone], self.run[SUGGEST_PATIENCE])
            warehouse.each(write, sorted(part, key=lambda each: -len(each.survivors)))

    def summary(self, models: list[ModelUnderTest]) -> Suggestions:
        results = [(model.node, model.result()) for model in models]
        survivors = [
            (node, m)
            for node, result in results
            for m in result["mutants"]
            if m["status"] == "survived"
        ]
        units = {(node, m["suggested_test"]) for node, m in survivors if "suggested_test" in m}
        data = [
            test["file"] for _, result in results for test in result.get("suggested_data_tests", [])
        ]
        killed = sum(_has_test(m) for _, m in survivors)
        return {
            "files": sorted({str(files.path_for(self._folder, node)) for node, _ in units}),
            "tests": len(units),
            "data_test_files": data,
            "killed": killed,
            "remaining": len(survivors) - killed,
            "held_back": sum(m.get("not_killed_because") == HELD_BACK for _, m in survivors),
            "statements": sum(runner.statements for runner in self._runners),
        }

    def _writers(self, steps: Steps, model: ModelUnderTest) -> list[UnitTestWriter]:
        """Writes the data tests, and prepares the search for the survivors that those leave."""
        if not model.survivors:
            return []
        node, mutants, writers = model.node, [], []
        for mutant in model.survivors:
            if rule := self.faults.under(node, mutant):
                mutant.record["not_killed_because"] = (
                    f"a test there would lock in what `{rule}` reports"
                )
            else:
                mutants.append(mutant)
        model.record["suggested_data_tests"] = self._write_data_tests(model, mutants)
        mutants = [each for each in mutants if not _has_test(each.record)]
        path = files.path_for(self._folder, node)
        reason = files.obstacle(path, self._knowledge.with_macros, node) or self._obstacle(model)
        for incremental in (False, True) if not reason else ():
            try:
                if some := [each for each in mutants if each.incremental == incremental]:
                    writers.append(UnitTestWriter(steps, self.faults, model, some))
            except (NotUnderstood, CompileError) as error:
                reason = str(error)
        for mutant in mutants:
            mutant.record["not_killed_because"] = reason or "it has no place in a unit test's SQL"
        return writers

    def _obstacle(self, model: ModelUnderTest) -> str | None:
        if not self._knowledge.project.relations(model.node.parents):
            return "it reads no input that a fixture could make small"
        if re.search(r"run_started_at|invocation_id|modules\.datetime", model.node.raw_code):
            return "its SQL changes with each invocation"
        own = (leaf for each in model.variants for leaf in each.fetched if not inlined_model(leaf))
        if self._knowledge.compiler.reads(model.node.id) and any(own):
            return "a test would copy what its macros read from the warehouse"
        return None

    def _write_data_tests(
        self, model: ModelUnderTest, mutants: list[Mutant]
    ) -> list[SuggestedDataTest]:
        node, folder, written = model.node, self._data_folder, list[SuggestedDataTest]()
        root = self._knowledge.with_macros.manifest["metadata"].get("project_name")
        own = node if node.package == root else None
        for proposal, kills in self.data_tests.killing(node, model.full, mutants):
            words = test_name("", proposal.promise, may_be_long=True)
            name = f"{files.path_for(folder, node).stem}__{words}"
            if not proposal.promise.isascii() or len(proposal.promise) > len(words) + 8:
                name += "_" + hashlib.sha256(proposal.promise.encode()).hexdigest()[:6]
            if files.unedited_body(path := folder / f"{name}.sql") is None:
                continue
            calls = (f"{{{{ {ref_of(each, own)} }}}}" for each in (node, proposal.parent or node))
            about = " ".join(f"-- {node.name} {proposal.promise}.".split())
            plain = proposal._replace(sql=f"{about}\n{proposal.sql}".replace("{", "{{ '{' }}"))
            write_atomically(path, files.signed(files.DATA_TEST, plain.bound(*calls) + "\n", "--"))
            for mutant in kills:
                mutant.record["suggested_data_test"] = name
            ids = [mutant.id for mutant in kills]
            written.append(
                {
                    "test": proposal.test,
                    "arguments": proposal.arguments,
                    "file": str(path),
                    "kills": ids,
                }
            )
        return written

    def _read_below(self, model: ModelUnderTest) -> set[str]:
        """Its columns that a child reads, in lower case."""
        found = set[str]()
        for child in self._knowledge.project.children[model.node.id]:
            with suppress(NotUnderstood, CompileError):
                if child.kind == "model":
                    found |= set(re.findall(r"\w+", self._knowledge.bound(child).text.lower()))
        return found

    def _write_unit_tests(
        self, lab: Lab, model: ModelUnderTest, writers: list[UnitTestWriter], read: set[str]
    ) -> None:
        path, children = files.path_for(self._folder, model.node), self._knowledge.project.children
        existing = {c.name for c in children[model.node.id] if c.kind == "unit_test"}
        active = [each for each in files.earlier_tests(path) or [] if each["name"] in existing]
        asks_catalog = bool(self._knowledge.compiler.reads(model.node.id))
        best = BestTests(lab, model, writers, read, existing, asks_catalog)
        tests = best.chosen(None if self.run[ALL_TESTS] else active)
        with self.verdicts.store.locked("suggest"):  # another shard may be adding to the same file
            if tests and (earlier := files.earlier_tests(path)) is not None:
                files.write_tests(path, files.SUGGESTED, _beside(earlier, tests, model))


def _has_test(mutant: MutantRecord) -> bool:
    return "suggested_test" in mutant or "suggested_data_test" in mutant


def _beside(
    earlier: list[UnitTest], tests: dict[str, UnitTest], model: ModelUnderTest
) -> list[UnitTest]:
    """A test replaces an earlier one only if both were written for the same purpose."""
    known = {each["name"]: each for each in earlier}
    for name, test in tests.items():
        names = (f"{name}_{n}" if n > 1 else name for n in count(1))
        own = next(
            each
            for each in names
            if known.get(each, test)["description"] == test["description"]
            and (each == name or each not in tests)
        )
        known[own] = test | {"name": own}
        for mutant in (m for m in model.survivors if m.record.get("suggested_test") == name):
            mutant.record["suggested_test"] = own
    return list(known.values())
