"""Copies of a model's parents in scratch space, whose rows are numbered as they arrive."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple

from sqlglot import exp

from dbt_dex.analysis.fixtures.hints import Hints
from dbt_dex.commands.replay.cursor import Arrival, ArrivalReader
from dbt_dex.commands.replay.spans import CursorSpan
from dbt_dex.core.lab import Lab, Place
from dbt_dex.project.relations import compiled_name
from dbt_dex.sql.parse import NotUnderstood, stored_name

MOST_PERIODS = 6
"""Of a microbatch model, each of which is a run of its own."""
_TIMES = ("date", "timestamp")
_VALUES = ("integer", "decimal", "float", "string")


class Tick(NamedTuple):
    """One value of the cursor."""

    rank: int
    period: int
    most: int
    """The most rows of one parent that have it."""


@dataclass
class Feed:
    lab: Lab
    name: str
    reader: ArrivalReader
    arrival: Arrival

    def __post_init__(self) -> None:
        self._knowledge, self._over = self.reader.knowledge, self.reader.full
        self._reading, self._dialect = self._knowledge.reading, self._knowledge.dialect
        self._line = self.lab.relation(f"{self.name}_line")
        self._served: dict[str, str] = {}
        self.tables: list[str] = []
        self.is_capped = False

    def _create(self, part: str, select: str) -> str:
        name = f"{self.name}_{part}"
        if name in self.tables:
            self.lab.drop(name)
        else:
            self.tables.append(name)
        self.lab.create(name, select)
        return self.lab.relation(name)

    def _ask(self, select: str) -> list[list[Any]]:
        return self._reading.warehouse.query(select)

    def _source(self, slot: str) -> str:
        node = self._over.parents[slot][0]
        if node.materialized == "ephemeral":
            return f"(\n{self._knowledge.compiler.compile(node.id)}\n) dex_parent"
        return f"{compiled_name(node)} dex_parent"

    def _columns(self, slot: str) -> dict[str, str]:
        """Quoted, by their names in a qualified query."""
        names = self._knowledge.types(self._over.parents[slot][0])
        return {stored_name(name, self._dialect): self._reading.sql.quote(name) for name in names}

    def load(self, cap: int, is_microbatch: bool) -> None:
        """Copy at most `cap` rows of each fed parent, and the rest of the last key."""
        self._cap, counts, copies = cap, [], {}
        for slot, value in self.arrival.values.items():
            columns, cursor = self._columns(slot), value.sql(self._dialect)
            keys = [columns[c] for s, c in self.reader.key_roots if s == slot and c in columns]
            order = ", ".join(f"{each} desc" for each in keys or [cursor])
            begin = is_microbatch and self._over.node.config.get("begin")
            start = exp.cast(exp.Literal.string(str(begin)[:19].replace("T", " ")), "timestamp")
            since = f" where {cursor} >= {start.sql(self._dialect)}" if begin else ""
            ranked = f"select *, {cursor} as dex_v, rank() over (order by {order}) as dex_r"
            rows = f"select * from ({ranked} from {self._source(slot)}{since}) dex_ranked"
            copies[slot] = self._create(f"{slot[4:]}_copy", f"{rows} where dex_r <= {cap}")
            counts.append(f"select dex_v, count(*) as n from {copies[slot]} group by dex_v")
        first = f"{self.name}_{next(iter(copies))[4:]}_copy"
        kinds = {name.lower(): kind for name, kind in self.lab.columns(first).items()}
        self.family = self._reading.family(kinds["dex_v"])
        self.is_timed, bucket = self.family in _TIMES, "dex_v"
        if self.is_timed and self.arrival.period:
            moment, unit = exp.cast("dex_v", "timestamp"), exp.var(self.arrival.period.upper())
            bucket = exp.TimestampTrunc(this=moment, unit=unit).sql(self._dialect)
        self._create(
            "line",
            f"select dex_v, max(n) as n, sum(n) as total, row_number() over (order by dex_v) as r,"
            f" dense_rank() over (order by {bucket}) as p"
            f" from ({' union all '.join(counts)}) dex_counts"
            " where dex_v is not null group by dex_v",
        )
        found = self._ask(f"select r, p, n, total from {self._line} order by r")
        self.ticks = [Tick(*map(int, row[:3])) for row in found]
        self.is_capped = sum(row[3] for row in found) >= cap
        if is_microbatch:
            self.ticks = [t for t in self.ticks if t.period > self.ticks[-1].period - MOST_PERIODS]
        if not self.ticks:
            raise NotUnderstood("its parents hold no row with a cursor")
        for slot, copy in copies.items():
            keys = [self._columns(slot)[c] for k in self._keys(slot)[:1] for c in k] or ["dex_r"]
            order = ", ".join(f"c.{key}" for key in keys)
            self._create(
                f"{slot[4:]}_all",
                f"select c.*, coalesce(l.r, 0) as dex_rank, coalesce(l.p, 0) as dex_period,"
                f" row_number() over (partition by l.r order by {order}) as dex_place"
                f" from {copy} c left join {self._line} l on l.dex_v = c.dex_v"
                + f" where l.r >= {self.ticks[0].rank}"
                * is_microbatch,
            )

    def _keys(self, slot: str) -> list[list[str]]:
        return self._knowledge.at(self._over, slot).presumed.keys

    def moment(self, rank: int) -> datetime:
        """The latest cursor up to this rank. It sets the clock, and is never shown."""
        [[found]] = self._ask(f"select max(dex_v) from {self._line} where r <= {max(rank, 1)}")
        if isinstance(found, date) and not isinstance(found, datetime):
            found = datetime.combine(found, time(12))
        assert isinstance(found, datetime)
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)

    def first_within(self, span: CursorSpan, inclusive: bool) -> int | None:
        """The earliest rank, short of the last, that is at most so much behind the last."""
        if not self.is_timed and (span.unit or self.family not in _VALUES[:3]):
            return None
        edge = f"(select max(dex_v) from {self._line}) - {span.sql(self.is_timed, self._dialect)}"
        for sign in (">", ">=")[: 1 + inclusive]:
            [[rank]] = self._ask(f"select min(r) from {self._line} where dex_v {sign} {edge}")
            if rank is not None and rank < self.ticks[-1].rank:
                return max(int(rank), self.ticks[0].rank)
        return None

    def serve(self, where: str, updates: Mapping[str, str]) -> dict[str, Place]:
        """Let the fed parents hold these rows. `updates` are, by slot, the rows that change."""
        places: dict[str, Place] = {}
        for slot in dict.fromkeys([*self.arrival.values, *updates]):
            is_fed = slot in self.arrival.values
            source = (
                self.lab.relation(f"{self.name}_{slot[4:]}_all") if is_fed else self._source(slot)
            )
            changes = self.changes(slot, source) if slot in updates else {}
            columns = (
                f"case when {updates[slot]} then {changes[name]} else {sql} end as {sql}"
                if name in changes
                else sql
                for name, sql in self._columns(slot).items()
            )
            select = f"select {', '.join(columns)} from {source}" + f" where {where}" * is_fed
            if self._served.get(slot) != select:
                self._create(slot[4:], select)
                self._served[slot] = select
            place = self.lab.place(f"{self.name}_{slot[4:]}")
            places |= {node.id: place for node in self._over.parents[slot]}
        return places

    def changes(self, slot: str, source: str = "") -> dict[str, str]:
        """For each column that an update changes, its new value: another row's, or a later time."""
        hints, found, times = Hints(self._over, self._reading.family), {}, {}
        day = CursorSpan(1, "day").sql(True, self._dialect)
        fixed = {(slot, name) for key in self._keys(slot) for name in key}
        fixed |= {*hints.deciding, *self.reader.key_roots, *self.arrival.watched}
        for name, sql in self._columns(slot).items():
            family, root = self.reader.family((slot, name)), (slot, name)
            low, high = (f"(select {end}({sql}) from {source})" for end in ("min", "max"))
            is_free = root in self.arrival.watched or root not in hints.deciding
            if family in _TIMES and self.reader.is_moving(name) and is_free:
                times[name] = f"cast({high} + {day} as {self._type(slot, name)})"
            elif family in _VALUES and root not in fixed and root in {*hints.used, *hints.shown}:
                found[name] = f"case when {sql} = {low} then {high} else {low} end"
        return found | times if found else {}

    def _type(self, slot: str, name: str) -> str:
        types = self._knowledge.types(self._over.parents[slot][0])
        return next(t for n, t in types.items() if stored_name(n, self._dialect) == name)

    def updatable(self) -> dict[str, str | None]:
        """The parents whose rows can change, each with an update time that the model ignores."""
        found = {}
        for slot in (slot for slot in self._over.parents if self.changes(slot)):
            few = f"select 1 as one from {self._source(slot)} limit {self._cap + 1}"
            is_fed = slot in self.arrival.values
            if is_fed or self._ask(f"select count(*) from ({few}) dex_few")[0][0] <= self._cap:
                times = [n for n in self._columns(slot) if self.reader.family((slot, n)) in _TIMES]
                moving = [(slot, name) for name in times if self.reader.is_moving(name)]
                ignored = times if self.arrival.watched.isdisjoint(moving) else []
                found[slot] = next(filter(self.reader.is_update_time, ignored), None)
        return found
