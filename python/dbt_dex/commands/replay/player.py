"""Run one model through its scenarios, with dbt's own materialization."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from dbt_dex.analysis.comparison.compare import Comparer, Comparison, Terms
from dbt_dex.analysis.comparison.counts import Counter
from dbt_dex.analysis.declared import column_names, declared_grains
from dbt_dex.analysis.knowledge import Knowledge
from dbt_dex.analysis.over import Over
from dbt_dex.analysis.reading import Rows
from dbt_dex.commands.replay.cursor import THIS, ArrivalReader
from dbt_dex.commands.replay.feed import Feed
from dbt_dex.commands.replay.scenarios import Scenario, Step
from dbt_dex.core.errors import CompileError, QueryError
from dbt_dex.core.lab import Increment, Lab, Place
from dbt_dex.project.manifest import Node
from dbt_dex.sql.parse import NotUnderstood
from dbt_dex.sql.patching import is_clock, reads_clock, with_clock, with_stand_ins
from dbt_dex.sql.trail import outputs


class BranchFails(Exception):
    """An incremental run failed where a full build does not."""


@dataclass
class Player:
    knowledge: Knowledge
    lab: Lab
    node: Node
    name: str

    def __post_init__(self) -> None:
        config = self.node.config
        self._comparer, self._reading = Comparer(self.knowledge.reading), self.knowledge.reading
        self._is_microbatch = config.get("incremental_strategy") == "microbatch"
        stated = config.get("predicates") or config.get("incremental_predicates") or []
        self._predicates: list[str] = [stated] if isinstance(stated, str) else stated
        self._rendered: dict[tuple[object, ...], str] = {}
        self._fulls: dict[str, Rows] = {}
        self._tables = [self.name]
        self.unique_key = column_names(config.get("unique_key"))
        self.feed: Feed | None = None

    def prepare(self, cap: int) -> Feed:
        """Raises NotUnderstood, CompileError, QueryError or BranchFails."""
        knowledge, full = self.knowledge, self.knowledge.over(self.node)
        sql = knowledge.compiler.compile(self.node.id)
        self.lab.create(self.name, f"select * from (\n{sql}\n) dex_model limit 1", parts=[sql])
        try:
            self._reading.types(Rows.of("dex_branch", sql := self._render({}, True)))
        except (CompileError, QueryError) as error:
            raise BranchFails(str(error)) from None
        sql = knowledge.slotted(sql, full.parents)
        own = {self.lab.relation(self.name): f"dex.{THIS}"}
        columns = full.columns | {THIS: list(self.lab.columns(self.name))}
        parents = full.parents | {THIS: [self.node]}
        branch = Over(
            self.node, with_stand_ins(sql, own, full.dialect), parents, columns, full.dialect
        )
        reader = ArrivalReader(
            knowledge, full, branch, "rows" in knowledge.compiler.reads(self.node.id)
        )
        arrival = reader.read()
        arrival.is_frequent |= any(reads_clock(each, full.dialect) for each in self._predicates)
        self.feed = Feed(self.lab, self.name, reader, arrival)
        self.feed.load(cap, self._is_microbatch)
        if arrival.is_frequent and not self.feed.is_timed:
            raise NotUnderstood("its window moves, and its cursor is no date or time")
        return self.feed

    def clear(self) -> None:
        for name in [*self._tables, *(self.feed.tables if self.feed else ())]:
            self.lab.drop(name)

    def _render(self, places: Mapping[str, Place], is_later: bool) -> str:
        compiler, key = self.knowledge.compiler, (is_later, *places)
        if key not in self._rendered or compiler.reads(self.node.id):
            own = {self.node.id: self.lab.place(self.name)}
            self._rendered[key] = compiler.variant(self.node.raw, {**places, **own}, is_later)
        return self._rendered[key]

    def _timed(self, sql: str, step: Step) -> str:
        """A window that goes by the clock is run at the time of its newest row."""
        assert self.feed
        if not self.feed.arrival.is_frequent:
            return sql
        moment = self.feed.moment(step.rank)
        if self.feed.arrival.waits:
            moment = moment.replace(hour=0, minute=0, second=0) + timedelta(1)
        return with_clock(sql, moment + timedelta(seconds=1), self.knowledge.dialect, dates=True)

    def play(self, scenario: Scenario) -> tuple[Comparison, int]:
        """With the number of rows that the replay repeats. Raises QueryError or BranchFails."""
        assert self.feed
        self.lab.drop(self.name)
        runs = (
            run
            for pair in zip([None, *scenario.steps], scenario.steps, strict=False)
            for run in self._runs(*pair)
        )
        is_later = False
        for step, batch in runs:
            if is_later and scenario.steps[0].rank and self._is_empty():
                self.lab.drop(self.name)  # or else this would be `empty_start` by another name
                is_later = False
            try:
                sql = self._render(self.feed.serve(step.where, step.updates), is_later)
                predicates = [self._timed(each, step) for each in self._predicates]
                run = Increment(self._timed(sql, step), is_later, predicates, batch)
                self.lab.materialize(self.node.id, self.name, run)
            except (QueryError, CompileError) as error:
                raise BranchFails(str(error)) if is_later else QueryError(str(error)) from None
            is_later = True
        return self._compare(scenario.steps[-1])

    def _is_empty(self) -> bool:
        first = f"select 1 as one from {self.lab.relation(self.name)} limit 1"
        return not self._reading.query(first)

    def _runs(
        self, before: Step | None, step: Step
    ) -> Iterator[tuple[Step, tuple[datetime, datetime] | None]]:
        """A microbatch model runs once for each new period, and for those of its lookback."""
        assert self.feed
        if not self._is_microbatch:
            yield step, None
            return
        size, back = self.node.config["batch_size"], self.node.config.get("lookback", 1)
        since = before and before.rank and _period(self.feed.moment(before.rank), size, -back)
        for period, rank in sorted({t.period: t.rank for t in reversed(self.feed.ticks)}.items()):
            start = _period(self.feed.moment(rank), size, 0)
            if rank <= step.rank and not (since and start < since):
                rows = replace(step, where=f"{step.where} and dex_period = {period}")
                yield rows, (start, _period(start, size, 1))

    def full_build(self, step: Step, again: bool = False) -> Rows:
        assert self.feed
        if (key := f"{step.updates} {again}") not in self._fulls:
            sql = self._render(self.feed.serve(step.where, step.updates), False)
            self._tables.append(name := f"{self.name}_full{len(self._fulls)}")
            self.lab.create(name, self._timed(sql, step))
            self._fulls[key] = Rows(self.lab.relation(name))
        return self._fulls[key]

    @cached_property
    def _terms(self) -> Terms:
        over = self.knowledge.over(self.node)
        timed = {
            name.lower()
            for name in over.query.named_selects
            for value in outputs(over.query, name)
            if any(map(is_clock, over.trail.walk(value, lambda n: list(n.iter_expressions()))))
        }
        keys = [self.unique_key, *declared_grains(self.knowledge.project).get(self.node.id, [])]
        keys += self.knowledge.of(self.node).presumed.keys
        left_out = [name for name in self.lab.columns(self.name) if name.lower() in timed]
        return Terms(self.node.name, lambda: keys, left_out=left_out, searches=False)

    def _compare(self, step: Step) -> tuple[Comparison, int]:
        full, replayed = self.full_build(step), Rows(self.lab.relation(self.name))
        found = self._comparer.compare(full, replayed, self._terms)
        if found.differs and self._unstable is None:
            raise NotUnderstood("two full builds of it give different rows")
        if found.differs and self._unstable:
            terms = replace(self._terms, left_out=[*self._terms.left_out, *self._unstable])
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


def _period(moment: datetime, size: str, offset: int) -> datetime:
    """The start of the hour, day, month or year that is so many on from this moment's."""
    start = moment.replace(minute=0, second=0, microsecond=0)
    if size in ("hour", "day"):
        return (start if size == "hour" else start.replace(hour=0)) + timedelta(
            **{f"{size}s": offset}
        )
    months = start.year * 12 + (start.month - 1 + offset if size == "month" else offset * 12)
    return start.replace(year=months // 12, month=months % 12 + 1, day=1, hour=0)
