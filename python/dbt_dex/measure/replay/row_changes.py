"""Change or delete a few rows of a parent, and say whether the project shows that this happens.

    where not is_deleted and updated_at > (select max(updated_at) from this)

Here a live row gets `is_deleted = true` and a later `updated_at`. The flag shows that rows are
deleted, so a drift is a warning.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.measure.replay.feed import Feed, in_utc
from dbt_dex.semantics.column_signs import DELETED, NUMBERS, ParentColumn
from dbt_dex.sql.spans import CursorSpan
from dbt_dex.core.errors import CompileError
from dbt_dex.core.phrases import some
from dbt_dex.project.manifest import Node
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import Root
from dbt_dex.sql.parse import NotUnderstood, conjuncts
from dbt_dex.witness.hints import Hints

_VALUES = (*NUMBERS, "string", "boolean")
_LEFT_BEHIND = (
    "A merge never removes a row that its SELECT no longer gives. Keep the row with the column that"
    " filters it, and filter downstream; or delete such rows in a hook."
)
_KEY_CHANGES = "The row stays under its old key too. Use a `unique_key` that never changes."


class Change(NamedTuple):
    """What one parent holds after some of its rows have changed."""

    slot: str
    select: str
    about: str
    is_shown: bool
    """Whether the project or its data shows that this happens."""
    fix: str | None = None


def filtering(bound: BoundModel) -> set[Root]:
    """The parents' columns on which a WHERE or an ON keeps or drops a row, but for joining."""

    def parts(node: exp.Expr) -> list[exp.Expr]:
        is_of_many = isinstance(node, exp.Window | exp.AggFunc | exp.Query)
        return [] if is_of_many else list(node.iter_expressions())

    conditions = [where.this for where in bound.query.find_all(exp.Where)]
    conditions += [join.args.get("on") for join in bound.query.find_all(exp.Join)]
    found = set[Root]()
    for test in (test for condition in conditions for test in conjuncts(condition)):
        if len({column.table for column in test.find_all(exp.Column)}) == 1:
            found |= {
                root for n in bound.origins.walk(test, parts) if (root := bound.origins.root(n))
            }
    return found


@dataclass
class Changes:
    """The changes to the parents of one model."""

    feed: Feed
    since: int
    """The earliest rank that changes, unless an update time shows that earlier rows do."""

    def __post_init__(self) -> None:
        self.reader, self.arrival = self.feed.reader, self.feed.arrival
        self.hints = Hints(self.reader.full, self.reader.knowledge.reading.family)
        self.filtering = filtering(self.reader.full)
        self.read = {*self.hints.used, *self.hints.shown}
        slots = [slot for slot in self.reader.full.parents if any(slot == s for s, _ in self.read)]
        self._parents = [_Parent(self, slot) for slot in slots if self.feed.can_copy(slot)]

    def updates(self) -> Iterator[Change]:
        for parent in self._parents:
            yield from parent.updates()

    def deletes(self) -> Iterator[Change]:
        for parent in self._parents:
            yield from parent.deletes()

    def _ends(self, is_time: bool) -> list[object]:
        """The least and greatest of each moving column, over all parents. They are never shown."""
        found: list[object] = []
        for parent in self._parents:
            columns = [c for c in parent.moving if c.is_time == is_time]
            if ends := ", ".join(f"min({c.sql}), max({c.sql})" for c in columns):
                found += self.feed.ask(f"select {ends} from {self.feed.source(parent.slot)}")[0]
        return [each for each in found if each is not None]

    @cached_property
    def days(self) -> int:
        """A shift that takes any update time past all others, and keeps their order."""
        ends = [in_utc(each) for each in self._ends(True) if isinstance(each, date)]
        return (max(ends) - min(ends)).days + 2 if ends else 1

    @cached_property
    def steps(self) -> int:
        """The same for counters."""
        ends = [int(float(str(each))) for each in self._ends(False)]
        return max(ends) - min(ends) + 2 if ends else 1


class _Parent:
    """The changes to one parent."""

    def __init__(self, changes: Changes, slot: str) -> None:
        self.changes, self.slot, self.feed = changes, slot, changes.feed
        self.reader, self.arrival = changes.reader, changes.arrival
        self.node = self.reader.full.parents[slot][0]
        self.columns = list(self.reader.columns(slot).values())
        self.identity = self.feed.identity(slot)
        self.watched = self._among(self.arrival.watched)
        self.key = self._among(set(self.reader.key_inputs))
        self.moving = [column for column in self.columns if self._moves(column)]
        self.flags = [column for column in self._among(changes.read) if column.is_delete_flag]
        self.filters = self._among(changes.filtering)

    def _among(self, roots: set[Root]) -> list[ParentColumn]:
        return [column for column in self.columns if (self.slot, column.name) in roots]

    def _moves(self, column: ParentColumn) -> bool:
        if column in self.identity or column.is_delete_flag:
            return False
        if column not in self.watched:
            is_deciding = (self.slot, column.name) in self.changes.hints.deciding
            return column.moves and column.is_time and not is_deciding
        if self.reader.is_microbatch or self.arrival.waits:
            return False  # a later time would lie beyond the last run
        return column.moves or self._is_out_of_order(column)

    def _is_out_of_order(self, column: ParentColumn) -> bool:
        """Whether deleted rows have later cursors than their ids suggest, whatever its name."""
        flag = next((each for each in self.columns if each.is_delete_flag), None)
        if not flag or column.is_set_once or not (column.is_time or column.family in NUMBERS):
            return False
        if [each.family in NUMBERS for each in self.identity] != [True]:
            return False
        key = self.identity[0].sql
        ahead = f"rank() over (order by {column.sql}, {key}) - rank() over (order by {key})"
        deleted = f"{flag.sql} is not null" if flag.is_time else f"{flag.sql} = {self._gone(flag)}"
        rows = f"select *, {ahead} as dex_ahead from {self.feed.source(self.slot)}"
        [[least, most]] = self.feed.ask(
            f"select min(dex_ahead), max(dex_ahead) from ({rows}) dex_rows where {deleted}"
        )
        return bool(most and least >= 0)

    @cached_property
    def _is_log(self) -> bool:
        """Whether a change is a new row of the parent, which the model keeps as a new row too."""
        if self.reader.full.node.config.get("unique_key"):
            return not self.identity and any(column in self.key for column in self.moving)
        times = [column for column in self.moving if column.tells_of_updates]
        if not (self.identity and times):
            return not self.identity
        # An update in place would have taken some row out of the order of the ids.
        key, time = ", ".join(column.sql for column in self.identity), times[0].sql
        rows = f"select {time}, lag({time}) over (order by {key}) as dex_before"
        turns = f"({rows} from {self.feed.source(self.slot)}) dex_rows where dex_before > {time}"
        is_ordered = not self.feed.ask(f"select 1 as one from {turns} limit 1")
        return "changed" in times[0].words or (is_ordered and bool(set(times) & {*self.watched}))

    @cached_property
    def _update_time(self) -> ParentColumn | None:
        """The column that shows that rows are updated in place."""
        if self._is_log or not self._can_follow:
            return None
        return next((column for column in self.moving if column.tells_of_updates), None)

    @property
    def _can_follow(self) -> bool:
        """False where the cursor would move in real life, but cannot be moved here."""
        return all(c in self.moving for c in self.watched if c.is_named_moving)

    def _end(self, end: str, column: ParentColumn) -> str:
        source = self.feed.source(self.slot)
        return f"(select {end}({column.sql}) from {source})"

    def _other(self, column: ParentColumn) -> str:
        """Another value for a column. A time changes only if some rows still wait for theirs."""
        name = column.sql
        if column.family == "boolean":
            return f"not coalesce({name}, false)"
        low, high = self._end("min", column), self._end("max", column)
        if column.is_time:
            is_full = f"{self._end('count', column)} = {self._count}"
            return f"case when {is_full} then {name} when {name} is null then {high} end"
        return f"case when {name} = {low} then {high} else {low} end"

    @property
    def _count(self) -> str:
        return f"(select count(*) from {self.feed.source(self.slot)})"

    def _gone(self, flag: ParentColumn) -> str:
        """The value that a delete flag has on a deleted row."""
        if flag.is_time:
            later = exp.Literal.string(f"{datetime.now(UTC) + timedelta(2):%Y-%m-%d}")
            return f"cast({later.sql(self.feed.dialect)} as {flag.data_type})"
        if flag.family == "boolean":
            return "false" if flag.marks_live_rows else "true"
        if flag.family in NUMBERS:
            return "0" if flag.marks_live_rows else "1"
        return self._end("min" if flag.marks_live_rows else "max", flag)

    def _may_change(self, column: ParentColumn) -> bool:
        fixed = [*self.identity, *self.watched, *self.moving, *self.flags]
        has_others = column.family in _VALUES or column.is_time
        return has_others and column not in fixed and not column.is_set_once

    def updates(self) -> Iterator[Change]:
        time, name = self._update_time, self.node.name
        free = [c for c in self._among(self.changes.read) if self._may_change(c)]
        deciding = self._among(self.changes.hints.deciding)
        if values := [c for c in free if c not in deciding and c not in self.key]:
            about = f"a row of {name} is updated"
            if time and not any(column in self.watched for column in self.moving):
                about += f", whose `{time.name}` it ignores"
            yield Change(self.slot, self._with_others(values), about, bool(time))
        plain = [column for column in free if not (column.is_id or column.is_time)]
        waiting = [column for column in free if column.is_time and self._is_null_tested(column)]
        if moved := [column for column in [*plain, *waiting] if column in self.filters]:
            about = f"a row of {name} leaves its filter on {_names(moved)}"
            yield Change(self.slot, self._rotated(moved), about, bool(time), _LEFT_BEHIND)
        parts = [column for column in free if column in self.key and self.identity]
        if parts := [column for column in parts if column in plain] or parts:
            about = f"{_names(parts)} changes in a row of {name}, and is part of its key"
            is_shown = bool(time) and parts[0] in plain
            yield Change(self.slot, self._with_others(parts), about, is_shown, _KEY_CHANGES)
        grouped = [c for c in plain if c in deciding and c not in [*self.filters, *self.key]]
        if grouped:
            about = f"{_names(grouped)} changes in a row of {name}"
            yield Change(self.slot, self._with_others(grouped), about, False)

    def _is_null_tested(self, column: ParentColumn) -> bool:
        return (self.slot, column.name) in self.changes.hints.null_tested

    def deletes(self) -> Iterator[Change]:
        marks = {flag: self._gone(flag) for flag in self.flags}
        for column in self.filters:  # such as `status <> 'deleted'`
            texts = self.changes.hints.literals.get((self.slot, column.name), [])
            if gone := [text for text in texts if text.lower() in DELETED]:
                marks[column] = exp.Literal.string(gone[0]).sql(self.feed.dialect)
        if marks:
            about = f"a row of {self.node.name} is marked as deleted by {_names(list(marks))}"
            is_shown = self._can_follow and not self._is_log
            is_filtered = any(column in self.filters for column in marks)
            fix = _LEFT_BEHIND if is_filtered else None
            yield Change(self.slot, self._changed(marks), about, is_shown, fix)
        if self.slot in self.arrival.values:
            about = f"a row is removed from {self.node.name}"
            if flag := self._flag_upstream(self.node):
                about += f", as {flag}"
            names = ", ".join(column.sql for column in self.columns)
            select = f"select {names} from ({self._picked}) dex_rows where dex_picked = 0"
            yield Change(self.slot, select, about, bool(flag), _LEFT_BEHIND)

    def _flag_upstream(self, node: Node) -> str | None:
        """The soft delete by which a parent, or the one model that it reads, loses rows."""
        if node.kind != "model" or node.materialized == "incremental":
            return None
        with suppress(NotUnderstood, CompileError):
            bound = self.reader.knowledge.bound(node)
            for slot, name in sorted(filtering(bound)):
                parents = bound.parents.get(slot)
                column = parents and self.reader.columns_of(parents[0]).get(name)
                if column and column.is_delete_flag:
                    return f"{node.name} filters on `{name}`"
            if len(bound.parents) == 1:
                return self._flag_upstream(next(iter(bound.parents.values()))[0])
        return None

    @cached_property
    def _picked(self) -> str:
        """All rows, with `dex_picked` on two for each set of values that the filters look at."""
        source = self.feed.source(self.slot)
        if self.slot not in self.arrival.values:
            return f"select *, 1 as dex_picked from {source}"
        due = f"dex_rank >= {self.changes.since}"
        time, span = self._update_time, self.arrival.lookback
        if any(column in self.watched for column in self.moving):
            due = "dex_rank > 0"
        elif time and span and self.feed.is_timed:
            is_late = f"{time.sql} > dex_v + {span.sql(True, self.feed.dialect)}"
            due += f" or dex_rank >= {self.feed.ticks[0].rank} and {is_late}"
        is_due = f"case when {due} then 1 else 0 end"
        kinds = [c for c in dict.fromkeys([*self.filters, *self.flags]) if c.family in _VALUES]
        groups = [is_due, *(c.sql for c in kinds if self._may_change(c) or c in self.flags)]
        groups += [f"{c.sql} is null" for c in [*self.filters, *self.flags] if c.is_time]
        window = f"partition by {', '.join(groups)}"
        place = f"row_number() over ({window} order by dex_rank, dex_place)"
        size = f"count(*) over ({window})"
        picked = f"case when 2 * {place} in (2, {size} + 1, {size} + 2) then {is_due} else 0 end"
        return f"select *, {picked} as dex_picked from {source}"

    def _with_others(self, columns: list[ParentColumn]) -> str:
        return self._changed({column: self._other(column) for column in columns})

    def _rotated(self, columns: list[ParentColumn]) -> str:
        """Each picked row takes the values of the next, so one that passes a filter then fails."""
        order = ", ".join(column.sql for column in columns)
        window = f"over (partition by dex_picked order by {order})"
        is_last = f"row_number() {window} = count(*) over (partition by dex_picked)"
        return self._changed(
            {
                c: f"case when {is_last} then first_value({c.sql}) {window}"
                f" else lead({c.sql}) {window} end"
                for c in columns
            }
        )

    def _changed(self, values: dict[ParentColumn, str]) -> str:
        values = dict(values)
        for column in self.moving:
            span = CursorSpan(self.changes.days if column.is_time else self.changes.steps, None)
            start = f"coalesce({column.sql}, {self._end('max', column)})"
            values[column] = f"{start} + {span.sql(column.is_time, self.feed.dialect)}"
            if column.is_time:
                values[column] = f"cast({values[column]} as {column.data_type})"
        selects = (
            f"case when dex_picked = 1 then {values[c]} else {c.sql} end as {c.sql}"
            if c in values
            else c.sql
            for c in self.columns
        )
        return f"select {', '.join(selects)} from ({self._picked}) dex_rows"


def _names(columns: list[ParentColumn]) -> str:
    return some([f"`{column.name}`" for column in columns], 3)
