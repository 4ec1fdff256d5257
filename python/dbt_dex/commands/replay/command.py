"""`replay`: compare each incremental model, fed in batches, with its full build."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.changes.hooks import hooks
from dbt_dex.commands.replay import findings
from dbt_dex.measure.replay.feed import NoRows
from dbt_dex.measure.replay.player import NOT_ITS_FAULT, BranchFails, Player
from dbt_dex.measure.replay.scenarios import LATE_BY, Scenario, scenarios
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.command import ALLOW_PRODUCTION
from dbt_dex.core.errors import CompileError, QueryError
from dbt_dex.core.lab import Lab, refuse_production
from dbt_dex.core.phrases import plural, short_name
from dbt_dex.core.progress import progress
from dbt_dex.core.records import Block, Obstacle, Result
from dbt_dex.core.run import Run, now
from dbt_dex.core.settings import KEEPS_HISTORY, REPLAY_ROWS
from dbt_dex.core.unchecked import obstacle_of
from dbt_dex.core.workspace import Workspace
from dbt_dex.measure.comparison.compare import not_compared
from dbt_dex.measure.comparison.names import ColumnNames
from dbt_dex.profiler.calls import Budget
from dbt_dex.project.manifest import Node
from dbt_dex.project.positions import SourceLines, source_text
from dbt_dex.report.comparison import replay_table
from dbt_dex.results.records import Model
from dbt_dex.rules.replay.incremental_drift import INCREMENTAL_DRIFT
from dbt_dex.rules.replay.incremental_fails import INCREMENTAL_FAILS
from dbt_dex.rules.replay.model_not_replayed import MODEL_NOT_REPLAYED
from dbt_dex.sql.parse import NotUnderstood

RUNS = 30
"""About how often a replay reads a model's parents."""


@dataclass
class Replayer:
    """Replays models, and reports what it finds."""

    run: Run
    workspace: Workspace
    knowledge: Knowledge
    column_names: ColumnNames
    budget: Budget

    def set_aside(self, node: Node) -> Model | None:
        """The record of a model that is not to be replayed at all."""
        LATE_BY.of(node.raw)  # a wrong one is refused before any work
        if KEEPS_HISTORY.of(node.raw):
            return self.skip(_record(node), "unsupported", "it keeps history on purpose")
        if self.budget.is_limited and not self.budget.afford(node.id, RUNS * self._cells(node)):
            return self.skip(_record(node), "budget", "it is over the budget")
        return None

    def _cells(self, node: Node) -> int:
        built = {key: obj for obj in self.column_names.objects for key in obj["nodes"]}
        return sum(
            self.budget.cells(built[each.id]) if each.id in built else self._cells(each)
            for each in self.knowledge.parents(node)
        )

    def looks_around(self, node: Node) -> bool:
        """Whether it has hooks or its Jinja asks the warehouse. dbt then forgets others' tables."""
        with suppress(CompileError):
            self.knowledge.compiler.as_built(node.raw, {}, True)
            return bool(hooks(node) or self.knowledge.compiler.reads(node.id))
        return True

    def replay(self, lab: Lab, node: Node, number: int) -> Model:
        player, record = Player(self.knowledge, lab, node, f"dex_replay_{number}"), _record(node)
        record["reason"] = "it is over the budget"
        with self.run.within_cap(node.id), self.knowledge.reading.warehouse.unlogged():
            try:
                self._play(player, record)
            except BranchFails as error:
                record["reason"] = f"its incremental run fails: {error}"
                finding = self.run.report(
                    INCREMENTAL_FAILS, node.id, f"Its incremental run fails: {error}."
                )
                finding["line"] = self._line(
                    player, player.feed.arrival.test if player.feed else None
                )
            except NoRows as error:
                self.skip(record, "no_rows", str(error))
            except (NotUnderstood, CompileError) as error:
                self.skip(record, self._obstacle(node, error), str(error))
            except QueryError as error:
                reason = f"it does not build on its parents ({error})"
                if NOT_ITS_FAULT.search(str(error)):
                    reason = f"the warehouse would not run it ({error})"
                self.skip(record, self._obstacle(node, error), reason)
            player.clear()
        if record["reason"] == "it is over the budget":
            self.run.not_checked(node.id, "budget", "it is over the budget")
        return record

    def _obstacle(self, node: Node, error: Exception) -> Obstacle:
        if NOT_ITS_FAULT.search(str(error)):
            return obstacle_of(error)
        parents = (p for p in self.knowledge.parents(node) if p.materialized != "ephemeral")
        if any(parent.id not in self.knowledge.built for parent in parents):
            return "unbuilt"
        if isinstance(error, NotUnderstood) or str(error).startswith(("on dbt 2", "refused")):
            return "unsupported"
        return "unsupported" if hooks(node) else "error"  # it may need one that was left out

    def skip(self, record: Model, obstacle: Obstacle, reason: str) -> Model:
        self.run.not_checked(record["node"], obstacle, reason)
        self.run.report(MODEL_NOT_REPLAYED, record["node"], f"Not replayed: {reason}.")
        record.update(status="not_compared", reason=reason)
        return record

    def _play(self, player: Player, record: Model) -> None:
        node, feed = player.node, player.prepare(self.run[REPLAY_ROWS])
        self.column_names.learn(node, player.lab.columns(player.name))
        if not player.has_rows:
            raise NoRows("a full build of it has no rows")
        played: dict[str, dict[str, Any]] = {}
        for scenario in scenarios(node, feed, player.has_ages):
            if played.get(scenario.name, {}).get("status") == "different":
                continue
            is_broken = any(each["severity"] == "error" for each in played.values())
            if is_broken and scenario.severity == "info":
                scenario = replace(scenario, steps=[], about="the model already has an error")
            elif self.column_names.may_hold_values(node):
                scenario = replace(scenario, about=re.sub("`[^`]*`", "a column", scenario.about))
            if scenario.steps or scenario.name not in played:
                played[scenario.name] = self._scenario(player, scenario)
                record["scenarios"] = list(played.values())
        is_same = all(each["status"] != "different" for each in played.values())
        record.update(status="same" if is_same else "different", capped=feed.is_capped)
        record["reason"] = "on today's data" if is_same else None
        if is_same and player.unstable:
            count = plural(len(player.unstable), "column")
            record["reason"] = f"on today's data, but for {count} in which two full builds differ"
            self.run.notes.append(f"{node.name} is the same {record['reason']}.")
        if not (feed.arrival.is_key or self.column_names.may_hold_values(node)):
            parents = feed.reader.full.parents
            record["cursor"] = sorted(
                f"{parents[s][0].name}.{c}" for s, c in feed.arrival.watched if s in parents
            )
        if feed.is_capped:
            self.run.notes.append(f"{node.name} was replayed on its last `replay_rows` rows.")

    def _scenario(self, player: Player, scenario: Scenario) -> dict[str, Any]:
        record: dict[str, Any] = {"node": player.node.id, "name": scenario.name}
        record |= {**not_compared(scenario.about), "rows_repeated": None, "severity": None}
        if not scenario.steps:
            return record
        try:
            found, repeated = player.play(scenario)
        except (BranchFails, QueryError) as error:
            if scenario.severity == "error" or NOT_ITS_FAULT.search(str(error)):
                raise
            if isinstance(error, QueryError):  # no incremental run failed, so nothing is known
                reason = f"its rows could not be built ({error})"
                self.run.notes.append(f"{player.node.name} skipped `{scenario.name}`: {reason}.")
                return record | {"reason": reason}
            record["reason"] = f"a run fails: {error}"
            text, cause = record["reason"], findings.Diagnosis(None)
        else:
            record |= found.record() | {"rows_repeated": repeated}
            if not found.differs:
                return record | {"columns": []}
            if found.may_be_rounding:
                scenario = replace(scenario, severity="info")
            cause = findings.diagnose(player, record)
            self.column_names.clean([(player.node.id, record)])
            text = f"against a full build it has {findings.drift_text(record)}"
        record["severity"] = scenario.severity
        finding = self.run.report(
            INCREMENTAL_DRIFT,
            player.node.id,
            f"When {scenario.about} ({scenario.name}), {text}.",
            scenario.fix or cause.fix,
            severity=scenario.severity,
        )
        finding["line"], finding["subject"] = self._line(player, cause.place), scenario.name
        finding["cause"] = f"{finding['rule']}:{player.node.id}"
        return record

    def _line(self, player: Player, place: exp.Expr | None) -> int | None:
        source = source_text(self.workspace.root, player.node)
        compiled = player.feed.reader.branch.text if player.feed else ""
        if place and (line := SourceLines(source, compiled).of(place)):
            return line
        lines = list(enumerate(source.splitlines(), 1))
        words = ("is_incremental", "unique_key")[:: 1 if place or not player.feed else -1]
        return next((n for word in words for n, text in lines if word in text), None)


def _record(node: Node) -> Model:
    strategy = node.config.get("incremental_strategy") or "default"
    return {"node": node.id, "status": "not_compared", "reason": None, "scenarios": []} | {
        **{"strategy": strategy, "cursor": None, "capped": False, "measured_at": now()}
    }


def run_replay(services: WarehouseServices) -> Result:
    run = services.run
    replayer = Replayer(
        run, services.workspace, services.knowledge, services.column_names, services.budget
    )
    nodes = [
        node for node in services.selection.nodes("model") if node.materialized == "incremental"
    ]
    known = len(run.findings)
    if nodes:
        refuse_production(replayer.workspace.target, run[ALLOW_PRODUCTION], "a replay")
    aside = {node.id: replayer.set_aside(node) for node in nodes}
    models = [record for record in aside.values() if record]
    if ready := list(enumerate((node for node in nodes if not aside[node.id]), 1)):
        with services.laboratory(run.notes) as lab:

            def work(entry: tuple[int, Node]) -> Model:
                progress(f"replaying {short_name(entry[1].id)}", entry[0], len(ready))
                return replayer.replay(lab, entry[1], entry[0])

            alone = [entry for entry in ready if replayer.looks_around(entry[1])]
            others = [entry for entry in ready if entry not in alone]
            for group in [others, *([entry] for entry in alone)]:
                models += replayer.knowledge.reading.warehouse.each(work, group)
    models.sort(key=lambda model: model["node"])
    services.store.update("replay", models, run.findings[known:])
    done = sum(model["status"] != "not_compared" for model in models)
    blocks: list[Block] = [
        {"text": f"Replayed {done:,} of {plural(len(models), 'incremental model')}."}
    ]
    return Result({"models": models}, blocks + replay_table(models))
