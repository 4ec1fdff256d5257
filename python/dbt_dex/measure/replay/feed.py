"""Copies of a model's parents in scratch space, whose rows are numbered as they arrive."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple

from sqlglot import exp

from dbt_dex.semantics.cursor import Arrival, ArrivalReader
from dbt_dex.semantics.column_signs import NUMBERS, TIMES, ParentColumn
from dbt_dex.sql.spans import CursorSpan, period_start, time_literal
from dbt_dex.core.lab import Lab, Place
from dbt_dex.project.relations import compiled_name
from dbt_dex.sql.parse import NotUnderstood

MOST_PERIODS = 6
"""Of a microbatch model, each of which is a run of its own."""


class NoRows(Exception):
    """There is nothing to replay, which is no evidence that the model is right."""


class Tick(NamedTuple):
    """One value of the cursor."""

    rank: int
    period: int
    most: int
    """The most rows of one parent that have it."""


@dataclass(frozen=True)
class Step:
    """What the parents hold at one run."""

    rank: int
    """The latest that has arrived."""
    where: str = "1 = 1"
    """The rows of each parent that is fed in batches."""
    parents: Mapping[str, str] = field(default_factory=dict)
    """By slot, a SELECT for each parent that holds other rows than those."""
    days_later: int | None = None
    """If the clock is set: how long after the newest row the run is."""


@dataclass
class Feed:
    """A fed parent's rows get `dex_rank` by their cursor, and `dex_place` among their ties."""

    lab: Lab
    name: str
    reader: ArrivalReader
    arrival: Arrival

    def __post_init__(self) -> None:
        self._knowledge, self._bound = self.reader.knowledge, self.reader.full
        self._reading, self.dialect = self._knowledge.reading, self._knowledge.dialect
        self._line = self.lab.relation(f"{self.name}_line")
        self._served: dict[str, str] = {}
        self._identities: dict[str, list[ParentColumn]] = {}
        self.tables: list[str] = []
        self.batches: list[datetime] = []
        """Of a microbatch model, the start of each period that is replayed, from period 1."""
        self.is_capped = False

    def _create(self, part: str, select: str) -> str:
        name = f"{self.name}_{part}"
        if name in self.tables:
            self.lab.drop(name)
        else:
            self.tables.append(name)
        self.lab.create(name, select)
        return self.lab.relation(name)

    def ask(self, select: str) -> list[list[Any]]:
        return self._reading.warehouse.query(select)

    def _original(self, slot: str) -> str:
        node = self._bound.parents[slot][0]
        if node.materialized == "ephemeral":
            return f"(\n{self._knowledge.compiler.compile(node.id)}\n) dex_parent"
        return f"{compiled_name(node)} dex_parent"

    def source(self, slot: str) -> str:
        """All rows of a parent, for a FROM."""
        if slot in self.arrival.values:
            return f"{self.lab.relation(f'{self.name}_{slot[4:]}_all')} dex_parent"
        return self._original(slot)

    def rows(self, slot: str, where: str) -> str:
        names = ", ".join(column.sql for column in self.reader.columns(slot).values())
        return f"select {names} from {self.source(slot)} where {where}"

    def can_copy(self, slot: str) -> bool:
        if slot in self.arrival.values:
            return True
        few = f"select 1 as one from {self._original(slot)} limit {self._cap + 1}"
        return bool(self.ask(f"select count(*) from ({few}) dex_few")[0][0] <= self._cap)

    def load(self, cap: int) -> None:
        """Copy at most `cap` rows of each fed parent, and the rest of the last key."""
        self._cap, counts, copies = cap, [], {}
        for slot, value in self.arrival.values.items():
            columns, cursor = self.reader.columns(slot), value.sql(self.dialect)
            keys = [columns[c].sql for s, c in self.reader.key_roots if s == slot and c in columns]
            order = ", ".join(f"{each} desc" for each in keys or [cursor])
            ranked = f"select *, {cursor} as dex_v, rank() over (order by {order}) as dex_r"
            rows = f"select * from ({ranked} from {self._original(slot)}) dex_ranked"
            copies[slot] = self._create(f"{slot[4:]}_copy", f"{rows} where dex_r <= {cap}")
            counts.append(f"select dex_v, count(*) as n from {copies[slot]} group by dex_v")
        first = f"{self.name}_{next(iter(copies))[4:]}_copy"
        kinds = {name.lower(): kind for name, kind in self.lab.columns(first).items()}
        self.family = self._reading.family(kinds["dex_v"])
        self.is_timed = self.family in TIMES
        values = f"({' union all '.join(counts)}) dex_counts"
        self._create(
            "line",
            f"select dex_v, max(n) as n, sum(n) as total, row_number() over (order by dex_v) as r,"
            f" {self._period(values)} as p from {values} where dex_v is not null group by dex_v",
        )
        found = self.ask(f"select r, p, n, total from {self._line} order by r")
        self.ticks = [Tick(*map(int, row[:3])) for row in found if row[1]]
        self.is_capped = sum(row[3] for row in found) >= cap
        if not self.ticks:
            raise NoRows("its parents hold no row with a cursor")
        for slot, copy in copies.items():
            keys = [self.reader.columns(slot)[c].sql for k in self._keys(slot)[:1] for c in k]
            order = ", ".join(f"c.{key}" for key in keys or ["dex_r"])
            self._create(
                f"{slot[4:]}_all",
                f"select c.*, coalesce(l.r, 0) as dex_rank,"
                f" row_number() over (partition by l.r order by {order}) as dex_place"
                f" from {copy} c left join {self._line} l on l.dex_v = c.dex_v",
            )

    def _period(self, values: str) -> str:
        """SQL that numbers the period of `dex_v` from 1. It is 0 before a microbatch's first."""
        if self.reader.is_microbatch:
            return self._batch_number(values)
        bucket = "dex_v"
        if self.is_timed and self.arrival.period:
            moment, unit = exp.cast("dex_v", "timestamp"), exp.var(self.arrival.period.upper())
            bucket = exp.TimestampTrunc(this=moment, unit=unit).sql(self.dialect)
        return f"dense_rank() over (order by {bucket})"

    def _batch_number(self, values: str) -> str:
        """dbt cuts its batches in UTC, whatever the connection's time zone."""
        if not self.is_timed:
            raise NotUnderstood("the `event_time` of its parents is no date or time")
        config, earlier, tests = self._bound.node.config, "1 = 1", list[str]()
        size, begin = config["batch_size"], datetime.min.replace(tzinfo=UTC)
        with suppress(ValueError):
            begin = datetime.fromisoformat(str(config.get("begin"))[:19]).replace(tzinfo=UTC)
        while len(self.batches) < MOST_PERIODS:
            [[last]] = self.ask(f"select max(dex_v) from {values} where {earlier}")
            if last is None or period_start(in_utc(last), size, 1) <= begin:
                break
            self.batches.insert(0, start := period_start(in_utc(last), size))
            literal = time_literal(start, last, self.dialect)
            earlier = f"dex_v < {literal}"
            tests.append(f"case when dex_v >= {literal} then 1 else 0 end")
        return " + ".join(tests) or "0"

    def _keys(self, slot: str) -> list[list[str]]:
        return self._knowledge.at(self._bound, slot).presumed.keys

    def identity(self, slot: str) -> list[ParentColumn]:
        """The columns that tell a parent's rows apart, on its data. None in a log of versions."""
        if slot not in self._identities:
            columns = self.reader.columns(slot)
            own = [name for each, name in self.reader.key_inputs if each == slot]
            ids = [name for name in [*own, *list(columns)[:1]] if columns[name].is_id]
            keys = [*self._keys(slot), *([name] for name in ids), own]
            tried = ([columns[name] for name in key] for key in keys if key)
            steady = (key for key in tried if not any(c.is_time and c.moves for c in key))
            self._identities[slot] = next((k for k in steady if self._is_unique(slot, k)), [])
        return self._identities[slot]

    def _is_unique(self, slot: str, key: list[ParentColumn]) -> bool:
        groups = f"from {self.source(slot)} group by {', '.join(column.sql for column in key)}"
        return not self.ask(f"select 1 as one {groups} having count(*) > 1 limit 1")

    def moment(self, rank: int) -> datetime:
        """The latest cursor up to this rank, in the connection's time zone. It is never shown."""
        local = exp.cast("max(dex_v)", "timestamp").sql(self.dialect)
        [[found]] = self.ask(f"select {local} from {self._line} where r <= {max(rank, 1)}")
        assert isinstance(found, datetime)
        return found.replace(hour=12) if self.family == "date" else found

    def first_within(self, span: CursorSpan, inclusive: bool) -> int | None:
        """The earliest rank, short of the last, that is at most so much behind the last."""
        if not self.is_timed and (span.unit or self.family not in NUMBERS):
            return None
        edge = f"(select max(dex_v) from {self._line}) - {span.sql(self.is_timed, self.dialect)}"
        for sign in (">", ">=") if inclusive else (">",):
            [[rank]] = self.ask(f"select min(r) from {self._line} where dex_v {sign} {edge}")
            if rank is not None and rank < self.ticks[-1].rank:
                return max(int(rank), self.ticks[0].rank)
        return None

    def serve(self, step: Step) -> dict[str, Place]:
        """Let the parents hold the step's rows."""
        places: dict[str, Place] = {}
        fed = {slot: self.rows(slot, step.where) for slot in self.arrival.values}
        for slot, select in {**fed, **step.parents}.items():
            if self._served.get(slot) != select:
                self._create(slot[4:], select)
                self._served[slot] = select
            place = self.lab.place(f"{self.name}_{slot[4:]}")
            places |= {node.id: place for node in self._bound.parents[slot]}
        return places


def in_utc(value: date) -> datetime:
    """A date, or a time without a zone, is taken to be in UTC, as dbt takes it."""
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
