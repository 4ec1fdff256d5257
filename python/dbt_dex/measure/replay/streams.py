"""Parents, or tenants of one parent, that arrive at different paces.

    where row_version > (select max(row_version) from this)

If tenant A counts from 3,000 and tenant B from 5,000, B sets the mark and A's new rows are lost.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from dbt_dex.core.errors import CompileError
from dbt_dex.measure.replay.feed import Event, Feed, Step
from dbt_dex.semantics.column_signs import NUMBERS, ParentColumn
from dbt_dex.semantics.incremental import labels_a_union
from dbt_dex.sql.parse import NotUnderstood

MOST_TENANTS, MOST_COLUMNS = 1000, 8
"""The values that a column of tenants may have, and the columns of a parent that are tried."""


class Stream(NamedTuple):
    """The ranks of the rows of one parent or one tenant."""

    first: int
    last: int
    gap: int
    """The longest from one of its rows to the next."""
    ranks: int
    rows: int
    turns: int
    """How often its cursor goes back, in the order of the rows' ids."""

    def is_behind(self, newest: int) -> bool:
        return self.first < self.last < newest - self.gap


@dataclass
class Streams:
    """The streams in which one model's rows arrive."""

    feed: Feed

    def __post_init__(self) -> None:
        self._model, self._arrival = self.feed.model, self.feed.arrival
        self._newest = self.feed.whole.rank
        self._has_mark = not (
            self._arrival.is_key or self._arrival.is_frequent or self._model.is_microbatch
        )

    def _streams(self, slot: str, by: str = "", order: str = "dex_rank") -> list[Stream]:
        part, group = (f"partition by {by} ", f" group by {by}") if by else ("", "")
        rows = (
            f"select *, dex_rank - lag(dex_rank) over ({part}order by dex_rank) as dex_gap,"
            f" lag(dex_rank) over ({part}order by {order}) as dex_before"
            f" from {self.feed.source(slot)} where dex_rank > 0"
        )
        found = self.feed.ask(
            "select min(dex_rank), max(dex_rank), max(dex_gap), count(distinct dex_rank), count(*),"
            f" sum(case when dex_before > dex_rank then 1 else 0 end) from ({rows}) dex_rows{group}"
        )
        return [Stream(*(int(number or 0) for number in row)) for row in found if row[0]]

    @cached_property
    def _parents(self) -> dict[str, Stream]:
        slots = self._arrival.values if self._has_mark and len(self._arrival.values) > 1 else {}
        return {slot: stream for slot in slots for stream in self._streams(slot)}

    @cached_property
    def _tenants(self) -> dict[str, tuple[ParentColumn, list[Stream]]]:
        """For each parent, the column whose values the data shows to have cursors of their own."""
        found = {}
        for slot in self._arrival.values if self._has_mark else ():
            key = self.feed.identity(slot)
            is_counted = [column.family in NUMBERS for column in key] == [True]
            order = key[0].sql if is_counted else "dex_rank"
            candidates = self._candidates(slot)
            for whole in self._streams(slot, order=order) if candidates else ():
                for column in candidates:
                    streams = self._streams(slot, column.sql, order)
                    if slot not in found and self._are_apart(slot, column, streams, whole):
                        found[slot] = column, streams
        return found

    def _candidates(self, slot: str) -> list[ParentColumn]:
        columns = [
            column
            for column in self._model.columns[slot].values()
            if column.family in ("string", "integer", "decimal") and column.role != "measure"
            if not column.is_state and (slot, column.name) not in self._arrival.watched
        ]
        if not columns:
            return []
        counts = ", ".join(f"count(distinct {column.sql})" for column in columns)
        [[rows, *sizes]] = self.feed.ask(f"select count(*), {counts} from {self.feed.source(slot)}")
        most = min(MOST_TENANTS, rows // 3)
        few = [column for column, size in zip(columns, sizes, strict=True) if 1 < size <= most]
        return sorted(few, key=lambda column: not column.names_a_stream)[:MOST_COLUMNS]

    def _are_apart(
        self, slot: str, column: ParentColumn, streams: list[Stream], whole: Stream
    ) -> bool:
        """Whether the groups of this column each have a cursor of their own."""
        is_behind = any(stream.is_behind(whole.last) for stream in streams)
        has_own_ticks = any(stream.ranks < whole.ranks for stream in streams)
        if has_own_ticks and self._labels_a_union(slot, column):
            return True
        if not (is_behind or column.names_a_stream):
            return False
        cursors = self._model.among(slot, self._arrival.watched)
        # An update takes a row out of order too, so then the column must also be named as a tenant.
        may_be_tenant = column.names_a_stream or not any(c.is_time and c.moves for c in cursors)
        is_ordered_alone = whole.turns > 0 and not any(stream.turns for stream in streams)
        if may_be_tenant and has_own_ticks and is_ordered_alone:
            return True
        if self.feed.is_timed or cursors == self.feed.identity(slot):
            return False
        counts_alone = all(each.ranks == each.rows for each in streams) and whole.ranks < whole.rows
        have_own_ranges = all(a.last < b.first for a, b in pairwise(sorted(streams)))
        return counts_alone or (have_own_ranges and column.names_a_stream)

    def _labels_a_union(self, slot: str, column: ParentColumn) -> bool:
        if (parent := self._model.parents[slot]).kind == "model":
            with suppress(NotUnderstood, CompileError):
                return labels_a_union(self.feed.runs.knowledge.bound(parent), column.name)
        return False

    @cached_property
    def all_begun(self) -> int:
        """The first rank at which each stream has a row, and so a mark of its own."""
        tenants = (stream for _, streams in self._tenants.values() for stream in streams)
        return max((stream.first for stream in [*self._parents.values(), *tenants]), default=0)

    def lags(self, late: int | None) -> Iterator[Event]:
        """Runs at which some rows have not arrived, though later ones of other streams have.

        `late` is the earliest rank that may be late, if the model allows for some lateness.
        """
        for slot, (column, streams) in self._tenants.items():
            slowest = min(streams, key=lambda each: (not each.is_behind(self._newest), each.last))
            if cut := self._cut(slowest, self._newest, late):
                name = self._model.parents[slot].name
                about = f"one `{column.name}` of {name} is behind the others"
                step = Step(self._newest, parents={slot: self._held(slot, column, slowest, cut)})
                yield Event(step, about, not self._has_ended(slowest, streams))
        yield from self._of_parents(late)
        yield from self._by_load_time()

    def _cut(self, stream: Stream, newest: int, late: int | None) -> int | None:
        """The first rank of a stream to hold back: as far behind as it is today, or may be."""
        cut = min(stream.last, newest - 1)
        if self._arrival.lookback and not stream.is_behind(newest):
            cut = late or 0
        return cut if cut > stream.first else None

    def _has_ended(self, stream: Stream, streams: Iterable[Stream]) -> bool:
        """Whether it is an archive, whose times all lie before those of the others."""
        others = (each for each in streams if each is not stream)
        return self.feed.is_timed and all(stream.last < each.first for each in others)

    def _held(self, slot: str, column: ParentColumn, stream: Stream, cut: int) -> str:
        """A parent without one tenant's last rows. Its ranks name the tenant, not its value."""
        last = f"select *, max(dex_rank) over (partition by {column.sql}) as dex_last"
        order = f"case when dex_last = {stream.last} then 0 else 1 end, {column.sql}"
        numbered = f"select *, dense_rank() over (order by {order}) as dex_tenant"
        rows = f"({numbered} from ({last} from {self.feed.source(slot)}) dex_lasts) dex_rows"
        return self.feed.rows(slot, f"dex_tenant > 1 or dex_rank < {cut}", rows)

    def _of_parents(self, late: int | None) -> Iterator[Event]:
        for slot, stream in self._parents.items():
            newest = max((s.last for name, s in self._parents.items() if name != slot), default=0)
            if cut := self._cut(stream, newest, late):
                # Parents that are loaded together share their cursors.
                is_apart = stream.ranks < len(self.feed.ticks)
                has_ended = self._has_ended(stream, self._parents.values())
                step = Step(self._newest, parents={slot: self.feed.rows(slot, f"dex_rank < {cut}")})
                about = f"{self._model.parents[slot].name} is behind its other parents"
                yield Event(step, about, self._model.has_union and is_apart and not has_ended)

    def _by_load_time(self) -> Iterator[Event]:
        """A run just before the load of the row that came latest, by the parents' own record."""
        if self._arrival.is_key or self._arrival.is_frequent:
            return
        times = {
            slot: column
            for slot in self._model.parents
            for column in reversed(self._model.columns[slot].values())
            if column.is_load_time
        }
        fed = [slot for slot in self._arrival.values if slot in times]
        if len(fed) < len(self._arrival.values):
            return
        loads = " union all ".join(
            f"select {times[slot].sql} as dex_at, dex_rank from {self.feed.source(slot)}"
            f" where dex_rank >= {self.feed.ticks[0].rank} and {times[slot].sql} is not null"
            for slot in fed
        )
        each_load = "select dex_at, min(dex_rank) as low, max(dex_rank) as high"
        frame = "order by dex_at rows between unbounded preceding and 1 preceding"
        marks = (
            f"select dex_at, low, max(high) over ({frame}) as mark"
            f" from ({each_load} from ({loads}) dex_loads group by dex_at) dex_each"
        )
        worst = (
            f"from ({marks}) dex_marks where mark > low order by mark - low desc, dex_at limit 1"
        )
        for [mark] in self.feed.ask(f"select mark {worst}"):
            before = f"(select dex_at {worst})"
            parents = {
                slot: self.feed.rows(slot, f"coalesce({times[slot].sql} < {before}, true)")
                for slot in fed
            }
            about = f"rows arrive in the order of `{times[fed[0]].name}`"
            yield Event(Step(int(mark), parents=parents), about, True)
        for slot in (slot for slot in times if slot not in fed and self.feed.can_copy(slot)):
            yield from self._joined_late(slot, times, loads)

    def _joined_late(
        self, slot: str, times: dict[str, ParentColumn], loads: str
    ) -> Iterator[Event]:
        """A run just before the last load of a parent that has no cursor."""
        time, source = times[slot].sql, self.feed.source(slot)
        last = f"(select max({time}) from {source})"
        is_loaded_in_parts = f"(select min({time}) from {source}) < {last}"
        [[mark]] = self.feed.ask(
            f"select max(dex_rank) from ({loads}) dex_loads"
            f" where dex_at < {last} and {is_loaded_in_parts}"
        )
        if mark:
            parents = {
                each: self.feed.rows(each, f"coalesce({times[each].sql} < {last}, true)")
                for each in [*self._arrival.values, slot]
            }
            name = self._model.parents[slot].name
            about = f"{name} is loaded after its other parents, as `{times[slot].name}` shows"
            yield Event(Step(int(mark), parents=parents), about, True)
