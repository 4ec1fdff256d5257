"""The `build` engine: trials under real `dbt build`, in a child process.

dbt cannot be nested in one process. The child reads its work from a file, logs nothing, since an
error's text can quote a cell, and answers with statuses alone.
"""

import gc
import json
import os
import pickle
import re
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dbt.cli.main import dbtRunner

from dbt_dex.backends.dbt_core import bigquery, private
from dbt_dex.backends.dbt_core.clones import TAG, Clones
from dbt_dex.backends.dbt_core.connection import interrupt
from dbt_dex.backends.dbt_core.invocation import dbt_flags, flags_as_given, parse_project
from dbt_dex.backends.dbt_core.meter import Meter
from dbt_dex.backends.dbt_core.scratch import Space
from dbt_dex.core.child import started
from dbt_dex.core.errors import DexError
from dbt_dex.core.lab import CONTRACT, Outcome, Trial

ADOPTED = "nodes.pickle"
"""A file beside the work, with the nodes to use in place of the project's own."""
_CHANGES_WHAT_IS_BUILT = re.compile(
    r"DBT_(ENGINE_)?(FULL_REFRESH|EMPTY|SAMPLE|(EXCLUDE_)?RESOURCE_TYPES)"
)


def in_child(
    config: Any,
    place: Space,
    folder: str,
    trials: list[Trial],
    progress: Callable[[str], None],
    bill: Meter,
) -> list[Outcome]:
    flags = dbt_flags(config)
    work, answer = Path(folder, "work.json"), Path(folder, "answer.json")
    job = {"root": config.project_root, "flags": flags, "threads": config.threads, "place": place}
    job |= {"parse_flags": flags_as_given(config), "trials": [asdict(t) for t in trials]}
    work.write_text(json.dumps(job), "utf-8")
    answer.unlink(missing_ok=True)
    with started(f"{__name__}:main", str(work), str(answer)) as child:
        for line in child.stdout or []:
            if line.startswith("built "):
                progress(line.strip())
    if not answer.exists():
        raise DexError(
            "The `dbt build` that tries the mutants stopped early. Check that `dbt build` works"
            " on this target, and that the machine has memory to spare."
        )
    outcomes, totals = json.loads(answer.read_bytes())
    bill.add(totals)
    return [Outcome(**outcome) for outcome in outcomes]


class _Watchdog:
    """Follows dbt's events, to show progress and to cancel a node that runs too long."""

    def __init__(self, adapter_type: str, limits: dict[str, float], models: set[str]) -> None:
        self._adapter_type, self._limits, self._models = adapter_type, limits, models
        self._deadlines: dict[str, float] = {}
        self._built = 0
        self.cancelled: set[str] = set()
        threading.Thread(target=self._watch, daemon=True).start()

    def __call__(self, event: Any) -> None:
        if event.info.name == "NodeExecuting":
            node = event.data.node_info.unique_id
            self._deadlines[node] = time.monotonic() + self._limits.get(node, float("inf"))
        elif event.info.name == "NodeFinished":
            node = event.data.node_info.unique_id
            self._deadlines.pop(node, None)
            self._built += node in self._models
            if node in self._models and self._built % 10 == 0:
                print(f"built {self._built} of {len(self._models)}", flush=True)

    def _watch(self) -> None:
        while True:
            time.sleep(0.2)
            for node in [n for n, at in list(self._deadlines.items()) if at < time.monotonic()]:
                adapter = private.get_adapter_by_type(self._adapter_type)
                for connection in list(adapter.connections.thread_connections.values()):
                    if connection.name == node:
                        self.cancelled.add(node)
                        interrupt(adapter, connection)


def _build(job: dict[str, Any], folder: Path, bill: Meter) -> list[Outcome]:
    unlogged = "--log-level-file=none"
    parsed = parse_project(Path(job["root"]), [*job["parse_flags"], unlogged])
    if (folder / ADOPTED).exists():
        private.adopt(parsed, *pickle.loads((folder / ADOPTED).read_bytes()))
    clones = Clones(parsed, Space(*job["place"]))
    if clones.place.dialect == "bigquery":
        bigquery.meter_process(bill)
    plans = []
    limits: dict[str, float] = {}
    for trial in (Trial(**each) for each in job["trials"]):
        model = clones.model(trial)
        tests = clones.data_tests(trial, model) | {
            k: clones.unit_test(trial, k) for k in trial.units
        }
        tests |= {CONTRACT: clones.contract(trial)} if trial.contract else {}
        plans.append((model.unique_id, {key: node.unique_id for key, node in tests.items()}))
        limits |= {node.unique_id: trial.timeout for node in [model, *tests.values()]}

    manifest = clones.manifest
    for key, node in list(manifest.nodes.items()):
        if node.resource_type in ("operation", "test") and TAG not in node.tags:
            del manifest.nodes[key]
    manifest.unit_tests = {key: test for key, test in manifest.unit_tests.items() if key in limits}
    manifest.build_flat_graph()
    private.patch_build(clones.keep_names)
    watchdog = _Watchdog(manifest.metadata.adapter_type, limits, {model for model, _ in plans})
    words = ["build", f"--select=tag:{TAG}", f"--project-dir={job['root']}", *job["flags"]]
    words += [f"--target-path={folder / 'target'}", f"--threads={job['threads']}", unlogged]
    words += ["--log-level=none", "--no-write-json", "--no-send-anonymous-usage-stats"]
    done = dbtRunner(manifest, [watchdog]).invoke(
        [*words, "--no-fail-fast", "--no-defer", "--cache-selected-only"]
    )
    if done.exception:
        sys.exit(f"dbt build failed with {type(done.exception).__name__}")

    statuses = {each.node.unique_id: str(each.status) for each in done.result}
    outcomes = []
    for model, tests in plans:
        results = {key: statuses.get(clone, "skipped") for key, clone in tests.items()}
        if CONTRACT in results:
            results[CONTRACT] = "pass" if results[CONTRACT] == "success" else "fail"
        if watchdog.cancelled & {model, *tests.values()}:
            outcomes.append(Outcome("timeout"))
        else:
            built = statuses[model] == "success"
            outcomes.append(Outcome("built", results) if built else Outcome("rejected"))
    return outcomes


def main() -> None:
    gc.set_threshold(200_000, 20, 50)
    for variable in list(filter(_CHANGES_WHAT_IS_BUILT.fullmatch, os.environ)):
        del os.environ[variable]
    work_file, answer_file = map(Path, sys.argv[1:])
    bill = Meter()
    found = _build(json.loads(work_file.read_bytes()), work_file.parent, bill)
    answer_file.write_text(json.dumps([list(map(asdict, found)), bill.totals]), "utf-8")
