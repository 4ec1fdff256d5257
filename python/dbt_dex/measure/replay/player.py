"""Run one model through its scenarios, with dbt's own materialization."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.built.reading import Rows
from dbt_dex.semantics.cursor import ArrivalReader
from dbt_dex.measure.replay.feed import Feed, Step
from dbt_dex.semantics.hook_statements import with_helpers_inlined
from dbt_dex.measure.replay.runs import Renderer
from dbt_dex.measure.replay.scenarios import Scenario
from dbt_dex.sql.spans import period_start
from dbt_dex.core.errors import CompileError, JinjaWrites, QueryError
from dbt_dex.core.lab import Batch, Increment, Lab
from dbt_dex.measure.comparison.compare import Comparer, Comparison, Terms
from dbt_dex.measure.comparison.counts import Counter
from dbt_dex.project.declared import column_names, declared_grains
from dbt_dex.project.manifest import Node
from dbt_dex.project.relations import compiled_name
from dbt_dex.project.slots import THIS, Slots
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.determinism import clock_columns
from dbt_dex.sql.clock import FixedClock, reads_clock
from dbt_dex.sql.parse import NotUnderstood

NOT_ITS_FAULT = re.compile("privilege|permission|denied|forbidden|memory|resource|interrupt|cancel")
"""The kinds of error that say nothing about a model."""


class BranchFails(Exception):
    """An incremental run failed where a full build does not."""


@dataclass
class Player:
    """Plays one model's scenarios on the scratch table `name`."""

    knowledge: Knowledge
    lab: Lab
    node: Node
    name: str

    def __post_init__(self) -> None:
        config = self.node.config
        self._comparer, self._reading = Comparer(self.knowledge.reading), self.knowledge.reading
        self._is_microbatch = config.get("incremental_strategy") == "microbatch"
        self._renderer = Renderer(self.knowledge, self.lab, self.node)
        self._fulls: dict[str, Rows] = {}
        self._tables = [self.name]
        self.unique_key = column_names(config.get("unique_key"))
        self.feed: Feed | None = None
        self.unstable: list[str] = []
        """The columns that were left out, since two full builds differ in them."""

    def prepare(self, cap: int) -> Feed:
        """Raises NotUnderstood, CompileError, QueryError or BranchFails."""
        knowledge, full = self.knowledge, self.knowledge.bound(self.node)
        first = self._renderer.run(self.name, {}, False)
        sample = f"select * from (\n{first.sql}\n) dex_model limit 1"
        self._build(self.name, replace(first, sql=sample, after=[]))
        try:
            self._renderer.refuse_writing_jinja(self.name)
            later = self._renderer.run(self.name, {}, True)
            if not later.has_hooks:
                self._reading.types(Rows.of("dex_branch", later.sql))
        except (CompileError, QueryError) as error:
            raise self._failure(error) from None
        slots = Slots(full.parents | {THIS: [self.node]}, full.dialect)
        relations = {compiled_name(parent): parent.id for parent in knowledge.parents(self.node)}
        relations[self.lab.relation(self.name)] = self.node.id
        sql = slots.put(with_helpers_inlined(later, full.dialect), relations)
        columns = full.columns | {THIS: list(self.lab.columns(self.name))}
        branch = BoundModel(self.node, sql, slots.parents, columns, full.dialect)
        fetches = "rows" in knowledge.compiler.reads(self.node.id) or later.has_hooks
        batched = self._batched(full, first.sql) if self._is_microbatch else None
        reader = ArrivalReader(knowledge, full, branch, fetches, batched)
        arrival = reader.read()
        others = [*later.predicates, *later.header, *later.before, *later.after]
        arrival.is_frequent |= any(reads_clock(each, full.dialect) for each in others)
        is_sealed = self.node.config.get("full_refresh") is False
        if is_sealed and arrival.is_key and not (self.unique_key or THIS in branch.text):
            raise NotUnderstood("it keeps history on purpose")
        self.feed = Feed(self.lab, self.name, reader, arrival)
        self.feed.load(cap)
        if arrival.is_frequent and not self.feed.is_timed:
            raise NotUnderstood("its window moves, and its cursor is no date or time")
        return self.feed

    def _batched(self, full: BoundModel, plain: str) -> list[str]:
        """The parents that dbt filters in a batch, which `ref().render()` prevents."""
        now = datetime.now(UTC)
        sql = self._renderer.run(self.name, {}, False, Batch(now, now)).sql
        filters = {
            slot: f"{compiled_name(nodes[0])} where " for slot, nodes in full.parents.items()
        }
        return [slot for slot, text in filters.items() if sql.count(text) > plain.count(text)]

    def _failure(self, error: Exception) -> Exception:
        """What it means that an incremental run raised this."""
        if NOT_ITS_FAULT.search(str(error)):
            return error
        if isinstance(error, JinjaWrites) or str(error).startswith("refused"):
            return NotUnderstood(f"its incremental branch cannot be run here: {error}")
        if self._renderer.has_left_out_setting:
            return NotUnderstood("its incremental run fails without a setting that a hook makes")
        return BranchFails(str(error))

    def clear(self) -> None:
        for name in [*self._tables, *(self.feed.tables if self.feed else ())]:
            self.lab.drop(name)

    def _build(self, name: str, run: Increment) -> None:
        """A first run. It needs dbt's materialization only for its hooks."""
        if run.has_hooks:
            self.lab.materialize(self.node.id, name, run)
        else:
            self.lab.create(name, run.sql)

    def _run(self, name: str, step: Step, is_later: bool, batch: Batch | None) -> Increment:
        """A window that goes by the clock is run at the time of its newest row."""
        assert self.feed
        run = self._renderer.run(name, self.feed.serve(step), is_later, batch)
        if not self.feed.arrival.is_frequent and step.days_later is None:
            return run
        moment, dialect = self.feed.moment(step.rank), self.knowledge.dialect
        if self.feed.arrival.waits:
            moment = period_start(moment, "day", 1)
        moment += timedelta(step.days_later or 0, microseconds=1)
        clock = FixedClock.at(moment, dialect)
        return run.edited(lambda sql: clock.put_in(sql, dialect))

    def play(self, scenario: Scenario) -> tuple[Comparison, int]:
        """With the number of rows that the replay repeats. Raises QueryError or BranchFails."""
        assert self.feed
        self.lab.drop(self.name)
        is_later = False
        for before, step in zip([None, *scenario.steps], scenario.steps, strict=False):
            self.feed.serve(step)  # whose failure is not the model's
            batches = list(self._batches(before, step))
            for batch in batches:
                if is_later and scenario.steps[0].rank and self._is_empty(self.name):
                    self.lab.drop(self.name)  # or else this would be `empty_start` by another name
                    is_later = False
                try:
                    run = self._run(self.name, step, is_later, batch)
                    run = replace(run, before=run.before if batch == batches[0] else [])
                    run = replace(run, after=run.after if batch == batches[-1] else [])
                    self.lab.materialize(self.node.id, self.name, run)
                except (QueryError, CompileError) as error:
                    raise self._failure(error) if is_later else QueryError(str(error)) from None
                is_later = True
        return self._compare(scenario.steps[-1])

    def _is_empty(self, name: str) -> bool:
        return not self._reading.query(f"select 1 as one from {self.lab.relation(name)} limit 1")

    def _batches(self, before: Step | None, step: Step) -> Iterator[Batch | None]:
        """A microbatch model runs once for each new period, and for those of its lookback."""
        assert self.feed
        if not self._is_microbatch:
            yield None
            return
        size, back = self.node.config["batch_size"], self.node.config.get("lookback", 1)
        done = self._begun(before.rank if before else 0)
        for start in self._begun(step.rank):
            if not done or start >= period_start(done[-1], size, -back):
                yield Batch(start, period_start(start, size, 1))

    def _begun(self, rank: int) -> list[datetime]:
        """The start of each batch that has a row up to this rank."""
        assert self.feed
        periods = (tick.period for tick in self.feed.ticks if tick.rank <= rank)
        return self.feed.batches[: max(periods, default=0)]

    def full_build(self, step: Step, again: bool = False) -> Rows:
        """Of a microbatch model, one batch that spans all that are replayed."""
        assert self.feed
        if (key := f"{step.parents} {step.days_later} {again}") not in self._fulls:
            self._tables.append(name := f"{self.name}_full{len(self._tables)}")
            batch, starts = None, self.feed.batches
            if self._is_microbatch:
                batch = Batch(
                    starts[0], period_start(starts[-1], self.node.config["batch_size"], 1)
                )
            self._build(name, self._run(name, step, False, batch))
            self._fulls[key] = Rows(self.lab.relation(name))
        return self._fulls[key]

    @property
    def has_rows(self) -> bool:
        assert self.feed
        full = self.full_build(Step(self.feed.ticks[-1].rank))
        return bool(self._reading.query(f"select 1 as one from {full.name} limit 1"))

    @cached_property
    def _from_the_clock(self) -> dict[str, bool]:
        return clock_columns(self.knowledge.bound(self.node))

    @property
    def has_ages(self) -> bool:
        return any(self._from_the_clock.values())

    @cached_property
    def _terms(self) -> Terms:
        keys = [self.unique_key, *declared_grains(self.knowledge.project).get(self.node.id, [])]
        keys += self.knowledge.of(self.node).presumed.keys
        left_out = [n for n in self.lab.columns(self.name) if n.lower() in self._from_the_clock]
        return Terms(self.node.name, lambda: keys, left_out=left_out, searches=False)

    def _compare(self, step: Step) -> tuple[Comparison, int]:
        full, replayed = self.full_build(step), Rows(self.lab.relation(self.name))
        terms = self._terms
        if step.days_later is not None:
            stamps = [name for name in terms.left_out if not self._from_the_clock[name.lower()]]
            terms = replace(terms, left_out=stamps)
        found = self._comparer.compare(full, replayed, terms)
        if found.differs and self._unstable is None:
            raise NotUnderstood("two full builds of it give different rows")
        if found.differs and self._unstable:
            self.unstable = self._unstable
            terms = replace(terms, left_out=[*terms.left_out, *self._unstable])
            found = self._comparer.compare(full, replayed, terms)
        if found.key or not found.counts.added:
            return found, 0
        pairs = [pair for pair in found.pairs if pair.new not in found.unstable]
        key = [pair for pair in pairs if pair.new.lower() in map(str.lower, self.unique_key)]
        return found, Counter(self._reading, full, replayed).repeated(key or pairs)

    @cached_property
    def _unstable(self) -> list[str] | None:
        assert self.feed
        step = Step(self.feed.ticks[-1].rank)
        return self._comparer.unstable(
            self.full_build(step), self.full_build(step, True), self._terms
        )

    @cached_property
    def key_faults(self) -> tuple[bool, bool]:
        """Whether the unique key is ever null in a full build, and whether it ever repeats."""
        assert self.feed
        full = self.full_build(Step(self.feed.ticks[-1].rank))
        names = {name.lower(): name for name in self._reading.types(full)}
        key = [
            self._reading.sql.quote(names[n.lower()]) for n in self.unique_key if n.lower() in names
        ]
        if not key:
            return False, False
        null = f"case when {' or '.join(f'{name} is null' for name in key)} then 1 else 0 end"
        groups = (
            f"select {null} as is_null, count(*) as n from {full.name} group by {', '.join(key)}"
        )
        found: Any = self._reading.query(f"select max(is_null), max(n) from ({groups}) dex_keys")[0]
        return bool(found[0]), (found[1] or 0) > 1
