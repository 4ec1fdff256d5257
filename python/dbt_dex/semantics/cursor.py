"""Read from a model's incremental branch the order in which it expects its parents' rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from sqlglot import exp

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.semantics.column_signs import ParentColumn
from dbt_dex.sql.spans import UNITS, CursorSpan, shift
from dbt_dex.core.errors import DexError
from dbt_dex.core.settings import CURSOR
from dbt_dex.project.declared import column_names
from dbt_dex.project.manifest import Node
from dbt_dex.project.slots import THIS
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import Root, choices, outputs
from dbt_dex.semantics.facts import grouping
from dbt_dex.sql.clock import is_clock
from dbt_dex.sql.parse import NotUnderstood, stored_name

_ORDERS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.EQ)


@dataclass
class Arrival:
    """The order in which a model expects its parents' rows."""

    values: dict[str, exp.Expr] = field(default_factory=dict)
    """For each parent that is fed in batches, by slot: what orders its rows."""
    is_key: bool = False
    """Whether that is merely a key, for want of a cursor."""
    test: exp.Expr | None = None
    """The condition that picks the new rows."""
    watched: set[Root] = field(default_factory=set)
    period: str | None = None
    """The unit of time whose rows the model takes as one, such as `day`."""
    lookback: CursorSpan | None = None
    is_frequent: bool = False
    """Whether its window moves without regard to what is loaded, so that no run may be missed."""
    waits: bool = False
    """Whether it loads a day only once that is over."""
    cuts_periods: bool = False
    """Whether its mark is finer than its period, so that an ordinary run falls inside one."""


def _all_parts(node: exp.Expr) -> list[exp.Expr]:
    return list(node.iter_expressions())


@dataclass
class ArrivalReader:
    """Reads a model's full SQL beside its incremental branch."""

    knowledge: Knowledge
    full: BoundModel
    branch: BoundModel
    fetches: bool
    """Whether the branch's literals or variables may have been read from the warehouse."""
    batched: list[str] | None
    """Of a microbatch model, the slots of the parents that dbt filters by the batch."""

    def __post_init__(self) -> None:
        self.is_microbatch = self.batched is not None
        self.columns_of = cache(self._columns_of)

    def _columns_of(self, parent: Node) -> dict[str, ParentColumn]:
        reading, found = self.knowledge.reading, []
        for name, kind in self.knowledge.types(parent).items():
            found.append(
                ParentColumn(
                    name=stored_name(name, self.knowledge.dialect),
                    sql=reading.sql.quote(name),
                    data_type=kind,
                    family=reading.family(kind),
                    role=reading.names.role(parent.name, name, kind),
                    words=frozenset(reading.names.words(name)),
                )
            )
        return {column.name: column for column in found}

    def columns(self, slot: str) -> dict[str, ParentColumn]:
        return self.columns_of(self.full.parents[slot][0])

    def read(self) -> Arrival:
        """Raises NotUnderstood."""
        node, found = self.full.node, Arrival()
        if self.is_microbatch:
            found = self._of_microbatch()
        else:
            self._read_branch(found)
        if stated := CURSOR.of(node.raw):
            found.values, found.is_key = dict(map(self._stated, stated)), False
        if not found.values:
            slot, column = self._key()
            found.values, found.is_key = {slot: exp.column(column, quoted=True)}, True
        for slot, value in found.values.items():
            found.watched |= {(slot, c.name) for c in value.find_all(exp.Column)}
        found.period = found.period or self._period(found)
        return found

    def _of_microbatch(self) -> Arrival:
        config, values = self.full.node.config, dict[str, exp.Expr]()
        for slot in self.batched or []:
            nodes = self.full.parents[slot]
            times = [str(n.config["event_time"]) for n in nodes if n.config.get("event_time")]
            if names := self.knowledge.spelled(nodes[0], [t.strip('"`') for t in times[:1]]):
                values[slot] = exp.column(names[0], quoted=True)
        if not values:
            raise NotUnderstood("dbt filters no parent by `event_time`, so a batch reads all rows")
        period = config["batch_size"]
        return Arrival(
            values, period=period, lookback=CursorSpan(config.get("lookback", 1), period)
        )

    def _read_branch(self, found: Arrival) -> None:
        origins = self.branch.origins
        for test, value, lower, is_lower in self._bounds():
            parts = list(origins.walk(lower, _all_parts))
            slots = {slot for slot, _ in origins.roots(lower)}
            by_clock = any(map(is_clock, parts))
            spans = list(filter(None, map(shift, [*parts, *value.walk()])))
            if isinstance(test, exp.EQ) and not by_clock:
                continue
            found.waits |= by_clock and (not is_lower or (isinstance(test, exp.EQ) and bool(spans)))
            if not is_lower:
                continue
            if not (slots or by_clock or self.fetches):
                if self._is_timed(value):
                    raise NotUnderstood("a variable or the start of the run sets its window")
                continue
            if not (values := self._over_parents(value)):
                continue
            found.watched.update(origins.roots(value))
            marks = self._marks(lower)
            if marks and not any(is_clock(n) or isinstance(n, exp.Column) for n in marks):
                raise NotUnderstood("a variable or the start of the run sets its window")
            is_latest = any(is_clock(n) or isinstance(n, exp.Max) for n in marks)
            found.cuts_periods |= not by_clock and (is_latest or not slots)
            found.is_frequent |= any(map(is_clock, marks))
            found.is_frequent |= THIS not in slots and bool(slots or by_clock)
            found.test, found.lookback = (
                found.test or test,
                found.lookback or next(iter(spans), None),
            )
            for slot, each in values.items():
                columns = (self.columns(slot).get(c.name) for c in each.find_all(exp.Column))
                if slot not in found.values or any(c and c.is_named_moving for c in columns):
                    found.values[slot] = each

    def _marks(self, lower: exp.Expr) -> list[exp.Expr]:
        """All parts of the model's own columns that a bound takes its latest value from."""
        origins = self.branch.origins
        names = [name for slot, name in origins.copies(lower) if slot == THIS]
        values = (value for name in names for value in outputs(self.full.query, name))
        return [node for value in values for node in self.full.origins.walk(value, _all_parts)]

    def _bounds(self) -> Iterator[tuple[exp.Expr, exp.Expr, exp.Expr, bool]]:
        """The branch's own comparisons of a parent's value, and whether each bounds it below."""
        origins, shared = self.branch.origins, set(self.full.query.find_all(*_ORDERS))
        for test in self.branch.query.find_all(*_ORDERS, bfs=False):
            if test in shared:
                continue
            if isinstance(test, exp.Between):
                sides = [(test.this, test.args[end], end == "low") for end in ("low", "high")]
            else:
                sides = [
                    (test.this, test.expression, not isinstance(test, exp.LT | exp.LTE)),
                    (test.expression, test.this, not isinstance(test, exp.GT | exp.GTE)),
                ]
            for value, lower, is_lower in sides:
                slots = {slot for slot, _ in origins.roots(value)}
                others = {slot for slot, _ in origins.roots(lower)}
                is_apart = THIS in others or not others or lower.find(exp.Query)
                if slots and THIS not in slots and is_apart and not value.find(exp.Query):
                    yield test, value, lower, is_lower

    def _over_parents(self, value: exp.Expr) -> dict[str, exp.Expr]:
        """The value in one parent's columns, or else each column that it may be a copy of."""
        origins = self.branch.origins

        def inlined(node: exp.Expr) -> exp.Expr:
            if root := origins.root(node):
                return exp.column(root[1], quoted=True)
            if isinstance(node, exp.Max | exp.Min):
                return inlined(node.this)
            if isinstance(node, exp.Column) and len(below := origins.step(node)) == 1:
                return exp.Paren(this=inlined(*below))
            if isinstance(node, exp.Column | exp.AggFunc | exp.Window | exp.Query):
                raise LookupError
            copy = node.copy()
            for old, new in list(zip(_all_parts(node), _all_parts(copy), strict=True)):
                new.replace(inlined(old))
            return copy

        slots = {slot for slot, _ in origins.roots(value)}
        try:
            if len(slots) == 1 and slots <= self.full.parents.keys():
                return {slots.pop(): inlined(value)}
        except LookupError:
            pass
        copies = (root for root in origins.copies(value) if root[0] in self.full.parents)
        return {slot: exp.column(name, quoted=True) for slot, name in copies}

    def family(self, root: Root) -> str:
        column = self.columns(root[0]).get(root[1]) if root[0] in self.full.parents else None
        return column.family if column else "other"

    def _is_timed(self, value: exp.Expr) -> bool:
        return any(
            self.family(r) in ("date", "timestamp") for r in self.branch.origins.roots(value)
        )

    def _stated(self, text: str) -> tuple[str, exp.Expr]:
        node, (parent, _, name) = self.full.node, text.rpartition(".")
        own = [r for r in self.roots_of([name]) if not parent]
        for slot, nodes in self.full.parents.items():
            named = not parent or any(parent.lower() == each.name.lower() for each in nodes)
            own += [(slot, n) for n in self.knowledge.spelled(nodes[0], [name]) or () if named]
        if not own:
            raise DexError(f"`cursor` in `meta.dex` of {node.id} is `{text}`, which no parent has.")
        return own[0][0], exp.column(own[0][1], quoted=True)

    def roots_of(self, names: list[str]) -> list[Root]:
        """The parents' columns of which these columns of the model are copies."""
        query, wanted = self.full.query, {name.lower() for name in names}
        values = (v for n in query.named_selects if n.lower() in wanted for v in outputs(query, n))
        roots = (root for value in values for root in self.full.origins.copies(value))
        return [root for root in roots if root[0] in self.full.parents]

    @property
    def key_roots(self) -> list[Root]:
        return self.roots_of(column_names(self.full.node.config.get("unique_key")))

    @property
    def key_inputs(self) -> list[Root]:
        """All that the `unique_key` is computed from, as by a hash."""
        query = self.full.query
        wanted = {name.lower() for name in column_names(self.full.node.config.get("unique_key"))}
        values = (v for n in query.named_selects if n.lower() in wanted for v in outputs(query, n))
        roots = dict.fromkeys(root for value in values for root in self.full.origins.roots(value))
        return [
            (s, name) for s, name in roots if s in self.full.parents and name in self.columns(s)
        ]

    def _key(self) -> Root:
        """What the branch looks up in its own table, the unique key, or a parent's own key."""
        origins, found = self.branch.origins, list[Root]()
        for test in self.branch.query.find_all(exp.EQ, exp.In):
            roots = origins.roots(test)
            if any(slot == THIS for slot, _ in roots):
                found += [root for root in roots if root[0] in self.full.parents]
        found += self.key_roots
        for table in self.full.query.find_all(exp.Table, bfs=False):
            keys = self.knowledge.at(self.full, table.name).presumed.keys
            found += [(table.name, key[0]) for key in keys if key]
        found += self.roots_of(self.full.query.named_selects[:1])
        if not found:
            raise NotUnderstood("it has no cursor and no key; name one in `meta.dex.cursor`")
        return found[0]

    def _period(self, found: Arrival) -> str | None:
        origins, units = self.branch.origins, ["day"] * found.waits
        keys = [key for each in self.branch.query.find_all(exp.Select) for key in grouping(each)]
        for node in (n for key in keys for n in origins.walk(key, choices)):
            is_own = not found.watched.isdisjoint(origins.copies(node))
            is_date = isinstance(node, exp.Cast) and node.to.is_type("date")
            if isinstance(node, exp.DateTrunc | exp.TimestampTrunc) and is_own:
                units.append(node.text("unit").lower())
            elif (is_own and (is_date or isinstance(node, exp.Date | exp.TsOrDsToDate))) or (
                (root := origins.root(node)) and self.family(root) == "date"
            ):
                units.append("day")
        return max((unit for unit in units if unit in UNITS), key=UNITS.index, default=None)
