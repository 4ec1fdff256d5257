"""`diff`: run the baseline's SQL and today's over the same built parents, and compare the rows."""

import threading
from collections import Counter as Tally
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from dbt_dex.built.reading import statement
from dbt_dex.changes.edits import BUILT, Edits
from dbt_dex.changes.inputs import record_inputs
from dbt_dex.changes.sides import Sides
from dbt_dex.commands.diff import SHOW_SQL
from dbt_dex.commands.diff.report import NEW, blocks, cause_text, report_findings
from dbt_dex.changes.model_sql import Texts
from dbt_dex.measure.diff.versions import Versions
from dbt_dex.measure.diff.walk import Compared, Walk
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.command import AGAINST, ALLOW_PRODUCTION, STATE
from dbt_dex.core.errors import DexError
from dbt_dex.core.lab import Lab, Laboratory, is_production
from dbt_dex.core.records import Result
from dbt_dex.core.run import Run, now
from dbt_dex.core.warehouse import Compiler
from dbt_dex.core.workspace import Workspace
from dbt_dex.measure.comparison.compare import Comparer, not_compared
from dbt_dex.measure.comparison.counts import Counter
from dbt_dex.measure.comparison.names import ColumnNames
from dbt_dex.profiler.calls import Budget
from dbt_dex.results.records import LastRun, Model


@dataclass
class Differ:
    run: Run
    workspace: Workspace
    sides: Sides
    compiler: Compiler
    laboratory: Laboratory
    comparer: Comparer
    column_names: ColumnNames
    budget: Budget

    def compare(self, selected: set[str]) -> dict[str, Any]:
        run, root, reading = self.run, self.workspace.root, self.comparer.reading
        before, after = self.sides.read(run[STATE], run[AGAINST], whole=False)
        edits = Edits(before, after, record_inputs(after, root, self.workspace), root)
        run.notes.extend(edits.doubts())
        texts = Texts(edits, self.compiler, reading.sql, reading.warehouse.dialect)
        built = {node: obj for obj in self.column_names.objects for node in obj["nodes"]}
        self.column_names.add_baseline(before)
        with self._scratch() as lab:
            versions = Versions(edits, texts, reading, self.compiler, self.budget, built, lab)
            walk = Walk(run, versions, self.comparer, self.column_names)
            walk.down_to(selected)
        hops = edits.after.hops(
            key for key in walk.outcomes if versions.is_touched(edits.after.nodes[key])
        )
        shown = sorted(selected & walk.outcomes.keys(), key=lambda key: (hops.get(key, 0), key))
        models = [self._record(walk.outcomes[key]) for key in shown]
        causes = [(m["node"], c) for m in models for c in m["causes"] if "columns" in c]
        self.column_names.clean([*((model["node"], model) for model in models), *causes])
        for model in models:
            for cause in model["causes"]:
                cause["message"] = cause_text(cause)
        report_findings(run, edits.after, models)
        unaffected = sorted(selected & versions.unaffected - walk.outcomes.keys())
        counts = dict.fromkeys(("same", "different", "not_compared"), 0)
        counts |= Tally(model["status"] for model in models) | Tally(unaffected=len(unaffected))
        return {"models": models, "unaffected": unaffected, "summary": {"unaffected": 0} | counts}

    @contextmanager
    def _scratch(self) -> Iterator[Callable[[], Lab | None]]:
        """Scratch space that is opened when it is first asked for, where it can be."""
        opened: list[Lab | None] = []
        lock, target = threading.Lock(), self.workspace.target

        def open_lab() -> Lab | None:
            if is_production(target) and not self.run[ALLOW_PRODUCTION]:
                why = f"`{target}` looks like production, and `allow_production` is not set."
            else:
                try:
                    return stack.enter_context(self.laboratory(self.run.notes))
                except DexError as error:
                    why = str(error)
            self.run.notes.append(f"Compared by plain reads, with no scratch space. {why}")
            return None

        def lab() -> Lab | None:
            with lock:
                opened[:] = opened or [open_lab()]
            return opened[0]

        with ExitStack() as stack:
            yield lab

    def _record(self, outcome: Compared) -> Model:
        node, found = outcome.node, outcome.comparison
        if failure := outcome.failure:
            record = not_compared(str(failure))
            if found:
                record |= {k: v for k, v in found.record().items() if k not in ("status", "reason")}
            if str(failure) != NEW:
                self.run.not_checked(node.id, failure.obstacle, str(failure))
            return {"node": node.id, **record, "origin": failure.origin or node.id}
        assert found
        record = {"node": node.id, **found.record()}
        if not found.differs:
            return record | {"reason": "on today's data"}
        for cause in outcome.causes:
            effect = cause.effect.record() if cause.effect else {}
            effect = {k: v for k, v in effect.items() if k not in ("status", "reason", "causes")}
            record["causes"].append(
                {"kind": cause.kind, "node": cause.node, "line": cause.line} | effect
            )
        return record | ({"sql": self._listing(outcome)} if self.run[SHOW_SQL] else {})

    def _listing(self, outcome: Compared) -> str | None:
        assert outcome.versions and outcome.comparison
        (before, after), found = (each.plain for each in outcome.versions), outcome.comparison
        if not (before and after):
            why = "it needs a seed's file in the warehouse"
        elif self.column_names.may_hold_values(outcome.node):
            why = "it may hold values that a macro or a pivot read from the warehouse"
        else:
            key = found.key or []
            others = [p for p in found.pairs if p not in key and p.new not in found.unstable]
            rows = Counter(self.comparer.reading, before, after).listing(key, others)
            order = "".join(f"{n + 3}, " for n in range(len(key)))
            return statement(f"select * from {rows.name} order by {order}1 desc", rows)
        self.run.notes.append(f"The query for {outcome.node.name} is not shown: {why}.")
        return None


def run_diff(services: WarehouseServices) -> Result:
    run, store = services.run, services.store
    comparer = Comparer(services.reading)
    differ = Differ(
        run,
        services.workspace,
        services.sides,
        services.compiler,
        services.laboratory,
        comparer,
        services.column_names,
        services.budget,
    )
    known = len(run.findings)
    data = differ.compare({node.id for node in services.selection.nodes(*BUILT)})
    kept = [{k: v for k, v in model.items() if k != "sql"} for model in data["models"]]
    against = run[AGAINST] or run[STATE] or "the snapshot"
    last_run = LastRun(at=now(), against=against, summary=data["summary"])
    store.update("diff", kept, run.findings[known:], last_run=last_run)
    return Result(data, blocks(data))
