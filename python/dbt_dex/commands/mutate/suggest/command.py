"""For each model: search for tests, have dbt confirm them, and write them."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import yaml

from dbt_dex import store
from dbt_dex.commands.mutate.sites import Variant
from dbt_dex.commands.mutate.subject import Mutant, Subject, parents_of
from dbt_dex.commands.mutate.suggest import files
from dbt_dex.commands.mutate.suggest.data_tests import data_tests_for
from dbt_dex.commands.mutate.suggest.inputs import Input, read_inputs
from dbt_dex.commands.mutate.suggest.invent import Inventor
from dbt_dex.commands.mutate.suggest.search import Case, Search
from dbt_dex.core.errors import CompileError, QueryError
from dbt_dex.core.lab import Lab
from dbt_dex.core.phrases import short_name
from dbt_dex.core.run import Run, Site, progress
from dbt_dex.project.manifest import Node
from dbt_dex.sql.leaves import WORD
from dbt_dex.sql.parse import NotUnderstood, inlined_model


def suggest(site: Site, run: Run, lab: Lab, subjects: list[Subject]) -> dict[str, Any]:
    folder = site.root / run.options["suggest_tests"]
    owner = _project_of(folder)

    def work(subject: Subject) -> Path | None:
        node, survivors = subject.node, _survivors(subject)
        path = folder / f"dex_{node.id.split('.', 2)[2].replace('.', '_')}.yml"
        tests = []
        reason = "no invented fixture told it from the model; it may be equivalent"
        if not parents_of(site, node):
            reason = "it reads no input that a fixture could make small"
        if files.earlier_tests(path) is None:
            reason = f"{path.name} has been edited, so it is left alone"
        elif owner not in (None, node.package):
            reason = f"dbt reads a unit test of this model only in the package {node.package}"
        elif re.search(r"run_started_at|invocation_id|modules\.datetime", node.raw["raw_code"]):
            reason = "its SQL changes with each invocation"
        elif any(not inlined_model(leaf) for v in subject.variants for leaf in v.fetched):
            reason = "a test would copy what its macros read from the warehouse"
        else:
            progress(f"inventing tests for {short_name(node.id)}")
            try:
                for incremental in (False, True):
                    if mutants := [m for m in survivors if m.incremental == incremental]:
                        tests += _tests(site, run, lab, node, mutants)
            except (NotUnderstood, CompileError) as error:
                reason = str(error)
            except QueryError as error:
                reason = f"the types of its inputs cannot be read: {error}"
        subject.record["suggested_data_tests"] = data_tests_for(site, run, subject, survivors)
        for mutant in (each for each in survivors if not each.record.get("suggested_test")):
            mutant.record.setdefault("not_killed_because", reason)
        if tests:
            with store.locked(site, "suggest"):  # another shard may be adding to the same file
                if (earlier := files.earlier_tests(path)) is not None:
                    files.write_tests(path, list({t["name"]: t for t in earlier + tests}.values()))
        return path if tests else None

    written = site.warehouse.each(work, [subject for subject in subjects if _survivors(subject)])
    records = [mutant.record for subject in subjects for mutant in _survivors(subject)]
    return {
        "files": [str(path) for path in written if path],
        "tests": len({record.get("suggested_test") for record in records} - {None}),
        "killed": sum("suggested_test" in record for record in records),
        "remaining": sum("suggested_test" not in record for record in records),
    }


def _survivors(subject: Subject) -> list[Mutant]:
    return [mutant for mutant in subject.mutants if mutant.record["status"] == "survived"]


def _project_of(folder: Path) -> str | None:
    for place in (folder.resolve(), *folder.resolve().parents):
        if (place / "dbt_project.yml").is_file():
            return str(yaml.safe_load((place / "dbt_project.yml").read_bytes())["name"])
    return None


def _tests(
    site: Site, run: Run, lab: Lab, node: Node, mutants: list[Mutant]
) -> list[dict[str, Any]]:
    incremental, tests = mutants[0].incremental, []
    inputs = read_inputs(site, lab, node, incremental, f"dex_input_{mutants[0].id}")
    if site.dbt.inherits_fetched(node.id):
        inputs = [_written_columns(site, node, each) for each in inputs]
    inventor = Inventor(site.dex, mutants[0].variant.query, inputs)
    search = Search(site, lab, inputs, mutants)
    for case in search.cases(inventor, Random(node.id), run.settings["suggest_patience"]):
        kills = _confirmed(site, lab, node, _definition(site, node, inputs, case), case.kills)
        for mutant in set(case.kills) - set(kills):
            mutant.record["not_killed_because"] = "dbt did not confirm the test that was found"
        if kills:
            tests.append(_definition(site, node, inputs, replace(case, kills=kills)))
            for mutant in kills:
                mutant.record["suggested_test"] = tests[-1]["name"]
    return tests


def _written_columns(site: Site, node: Node, source: Input) -> Input:
    """The input without the columns that nobody has named, since a value may have named them."""
    texts = [node.raw["raw_code"], *node.columns]
    texts += [name for parent in parents_of(site, node) for name in parent.columns]
    words = set(WORD.findall(" ".join(texts).lower()))
    types = {n: t for n, t in source.types.items() if words.issuperset(WORD.findall(n.lower()))}
    if not types:
        raise NotUnderstood("the columns of an input may be named after values")
    return replace(source, types=types)


def _confirmed(
    site: Site, lab: Lab, node: Node, test: dict[str, Any], kills: list[Mutant]
) -> list[Mutant]:
    """The mutants that fail the test under dbt's own runner, if the model passes it."""
    key = lab.add_unit_test(node.id, test)
    try:
        unit = Variant(lab.unit_sql(key), site.warehouse.dialect)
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


def _definition(site: Site, node: Node, inputs: list[Input], case: Case) -> dict[str, Any]:
    operators = list(dict.fromkeys(mutant.defect.operator.name for mutant in case.kills))
    digest = hashlib.sha256(repr([mutant.id for mutant in case.kills]).encode()).hexdigest()[:6]
    defects = "".join(f"- {mutant.record['description']}\n" for mutant in case.kills)
    test: dict[str, Any] = {
        "name": f"guards_{'_and_'.join(operators[:2])}_{digest}",
        "description": "Fails when:\n" + re.sub(r"\{(?=[{%#])", "{ ", defects),
        "model": node.name,
    }
    if node.raw.get("version") is not None:
        test["versions"] = {"include": [node.raw["version"]]}
    if node.materialized == "incremental":
        test["overrides"] = {"macros": {"is_incremental": case.kills[0].incremental}}
    test["given"] = []
    for source, rows in zip(inputs, case.fixture, strict=True):
        # dbt takes the columns from the first row, and cannot take a row with none.
        names = [name for name in source.types if any(name in row for row in rows)] or [
            *source.types
        ][:1]
        given: dict[str, Any] = {"rows": [{name: row.get(name) for name in names} for row in rows]}
        if source.as_sql:
            given = {"format": "sql", "rows": source.sql(site, rows) + "\n"}
        test["given"] += [{"input": call, **given} for call in source.calls]
    return test | {"expect": {"rows": case.expected}}
