"""Run SQL over fixtures on an engine, many fixtures to a statement."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from dbt_dex.core.errors import QueryError
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.witness.engine import Engine, Rows
from dbt_dex.witness.inputs import Fixture, Input, Row

MOST_ROWS = 60
"""A longer result is not judged: nobody would read it."""
IN_A_UNION = 8
"""Fixtures in one statement, where the engine cannot pair them with a lateral join."""
MOST_FIXTURES, FEW_FIXTURES = 100_000, 24
"""In one statement where it can: at first, and at the least after a timeout."""
MOST_TIMEOUTS = 4
RETRIES = 12
"""Further statements that may go to finding the fixtures on which a batch failed."""
CHOICE = "dex_each", "m"
"""The column that `digests` gives a query, to choose among its variants."""
Pairs = list[tuple[int, int]]
"""Each is the place of a fixture, and a choice among a query's variants."""
Value = str | int | float | None
Record = dict[str, Value]
"""A row as YAML and JSON hold it."""
_ROW, _CELL, _NULL = "\x1e", "\x1f", "\x1d"


@dataclass(frozen=True, eq=False)
class Output:
    """What a query gives on one fixture."""

    names: list[str]
    rows: Rows

    @cached_property
    def _text(self) -> list[str]:
        return sorted(map(repr, self.rows))

    def bag(self, columns: Iterable[str]) -> Counter[tuple[Value, ...]]:
        places = [self.names.index(name) for name in columns]
        return Counter(tuple(plain(row[place]) for place in places) for row in self.rows)

    def differs(self, other: "Output", columns: Sequence[str] | None = None) -> bool:
        if len(self.rows) != len(other.rows) or self._text == other._text:
            return len(self.rows) != len(other.rows)
        shared = [
            name for name in (self.names if columns is None else columns) if name in other.names
        ]
        return self.bag(shared) != other.bag(shared)

    def fewest_differing(
        self, other: "Output", columns: list[str], kept: Container[str] = ()
    ) -> list[str]:
        """Of columns that differ only together, as few as still do."""
        for name in reversed(columns):
            fewer = [each for each in columns if each != name]
            if name not in kept and self.differs(other, fewer):
                columns = fewer
        return columns

    def records(self, columns: Sequence[str]) -> list[Record]:
        """With every digit, which a unit test needs."""
        places = [self.names.index(name) for name in columns]
        rows = sorted(([plain(row[n], 17) for n in places] for row in self.rows), key=repr)
        return [dict(zip(columns, row, strict=True)) for row in rows]


def plain(value: object, digits: int = 12) -> Value:
    """A value as YAML and JSON hold it, and alike for any type of number."""
    if isinstance(value, float | Decimal):
        number = Decimal(f"{value:.{digits}g}") if isinstance(value, float) else value
        if not number.is_finite():
            return str(number)
        return int(number) if number == number.to_integral_value() else float(number)
    return value if isinstance(value, str | int | None) else str(value)


@dataclass
class FixtureRunner:
    """Runs a model, or SQL made from it, with invented rows in place of its parents."""

    engine: Engine
    bound: BoundModel
    inputs: dict[str, Input]
    fallback: "FixtureRunner | None" = None
    """The one on the user's engine, if this is not. It gets the queries that this cannot run."""

    def __post_init__(self) -> None:
        self.statements = 0
        self.is_wide = self.engine.is_wide
        self._most = MOST_FIXTURES if self.is_wide else IN_A_UNION
        self._packed: tuple[list[Fixture], str] = [], ""
        self._runs: dict[str, bool] = {}

    @property
    def warehouse(self) -> "FixtureRunner":
        """The one that confirms a witness."""
        return self.fallback or self

    def can_run(self, query: str) -> bool:
        if query not in self._runs:
            self._runs[query] = bool(self.alone(query, {name: [] for name in self.inputs}))
        return self._runs[query]

    def runnable(self, queries: list[str]) -> list[str]:
        """Those that this engine or the user's can run."""
        return [each for each in queries if self.can_run(each) or self.warehouse.can_run(each)]

    def passes(self, tests: list[str], fixture: Fixture) -> bool:
        """Whether none of these queries gives a row."""
        if not tests:
            return True
        failures = self.alone(any_row(tests), fixture)
        return bool(failures and not failures.rows)

    def alone(self, query: str, fixture: Fixture) -> Output | None:
        """As a unit test would run it. None if it fails."""
        try:
            return Output(*self._send(self._reading(self.engine.translated(query), fixture)))
        except (QueryError, TimeoutError):
            return None

    def run(self, query: str, fixtures: list[Fixture], stay: bool = False) -> list[Output | None]:
        """None for a fixture on which it fails, or gives too many rows.

        With `stay`, the query never goes to the fallback.
        """
        batches = self._batches(range(len(fixtures)))
        results: list[Output | None] = [None] * len(fixtures)
        spare, timeouts = RETRIES, 0
        for batch in batches:
            try:
                part = fixtures if len(batch) == len(fixtures) else [fixtures[n] for n in batch]
                results[batch.start : batch.stop] = self._batch(query, part)
            except (QueryError, TimeoutError) as error:
                timeouts += isinstance(error, TimeoutError)
                if timeouts > MOST_TIMEOUTS:
                    break
                if isinstance(error, TimeoutError) and self._narrowed(batch):
                    batches += self._batches(batch)
                    continue
                if spare == RETRIES and not self.can_run(query):
                    return (
                        self.fallback.run(query, fixtures)
                        if self.fallback and not stay
                        else results
                    )
                if spare == RETRIES and self.fallback and self._gave_up_lateral(query):
                    return self.run(query, fixtures, stay)
                if len(batch) == 1:
                    results[batch.start] = self.alone(query, fixtures[batch.start])
                elif spare > 0:  # the first part is small, in case that most fixtures fail
                    cut = max(len(batch) // 4, 1)
                    batches += [batch[:cut], batch[cut : 2 * cut], batch[2 * cut :]][: len(batch)]
                spare -= 3
        return results

    def _batches(self, places: range) -> list[range]:
        return [places[n : n + self._most] for n in range(0, len(places), self._most)]

    def _gave_up_lateral(self, query: str) -> bool:
        """Some SQL cannot stand in a lateral join, whatever the rows."""
        try:
            if self.is_wide:
                self._batch(query, [{name: [] for name in self.inputs}])
        except (QueryError, TimeoutError):
            self.is_wide, self._most = False, IN_A_UNION
            return True
        return False

    def _narrowed(self, slow: range) -> bool:
        """An engine may join all fixtures' rows before it parts them. Then fewer go far faster."""
        self._most = min(self._most, max(len(slow) // 8, FEW_FIXTURES))
        return self._most < len(slow)

    def _batch(self, query: str, fixtures: list[Fixture]) -> list[Output | None]:
        if not fixtures:
            return []
        query = self.engine.translated(query)
        capped = f"select * from (\n{query}\n) dex_result limit {MOST_ROWS + 1}"
        if self.is_wide:
            if self._packed[0] is not fixtures:
                numbers = f"generate_series(0, {len(fixtures) - 1}) dex_each (n)"
                self._packed = fixtures, self._lateral(fixtures, "dex_each.n, dex_rows.*", numbers)
            statement = f"{self._packed[1]}{capped}) dex_rows"
        else:
            statement = "\nunion all\n".join(
                f"select {n} as dex_n, dex_rows.* from ({self._reading(capped, each)}) dex_rows"
                for n, each in enumerate(fixtures)
            )
        names, rows = self._send(statement)
        found: list[Rows] = [[] for _ in fixtures]
        for row in rows:
            found[row[0]].append(row[1:])
        return [Output(names[1:], each) if len(each) <= MOST_ROWS else None for each in found]

    def digests(
        self,
        query: str,
        fixtures: list[Fixture],
        pairs: Pairs,
        groups: Sequence[Sequence[str]],
        floats: Container[str],
    ) -> dict[tuple[int, int], Sequence[int]]:
        """For each pair that gives a row: the row count, and a hash of each group of columns.

        `floats` are rounded. Only where `is_wide`. Raises QueryError or TimeoutError.
        """

        def value(name: str) -> str:
            column = f"dex_rows.{self.engine.quote(name)}"
            return f"round({column} * 1e6) + 0" if name in floats else column

        rows = (", ".join(map(value, group)) for group in groups)
        hashes = (self.engine.hash64.format(f"cast(row({row}) as text)") for row in rows)
        values = "count(*)" + "".join(f", sum({each})" for each in hashes)
        _, found = self._paired(query, fixtures, pairs, values, " group by 1, 2")
        return {(n, m): digest for n, m, *digest in found}

    def outputs(self, query: str, fixtures: list[Fixture], pairs: Pairs) -> list[Output]:
        """The rows of each pair. As `digests` otherwise."""
        names, rows = self._paired(query, fixtures, pairs, "dex_rows.*", "")
        found: dict[tuple[int, int], Rows] = {pair: [] for pair in pairs}
        for row in rows:
            found[row[0], row[1]].append(row[2:])
        return [Output(names[2:], found[pair]) for pair in pairs]

    def _paired(
        self, query: str, fixtures: list[Fixture], pairs: Pairs, values: str, end: str
    ) -> tuple[list[str], Rows]:
        listed = ",".join(f"{n}:{m}" for n, m in dict.fromkeys(pairs))
        numbers = (
            "(select split_part(t, ':', 1)::int as n, split_part(t, ':', 2)::int as m"
            f" from unnest(string_to_array('{listed}', ',')) dex_pairs (t)) dex_each"
        )
        start = self._lateral(fixtures, f"dex_each.n, dex_each.m, {values}", numbers)
        query = self.engine.translated(query)
        return self._send(f"{start}select * from (\n{query}\n) dex_result) dex_rows{end}")

    def _send(self, statement: str) -> tuple[list[str], Rows]:
        self.statements += 1
        return self.engine.run(statement)

    def _reading(self, query: str, fixture: Fixture) -> str:
        tables = (f"{name} as (\n{self.rows_sql(name, rows)}\n)" for name, rows in fixture.items())
        start = f"with {', '.join(tables)} " if fixture else ""
        return f"{start}select * from (\n{query}\n) dex_model"

    def rows_sql(self, name: str, rows: list[Row]) -> str:
        def select(row: Row) -> str:
            texts = {column: self.engine.literal(value) for column, value in row.items()}
            return f"select {self._cast(name, texts)}"

        return "\nunion all\n".join(map(select, rows)) or f"{select({})} limit 0"

    def _cast(self, name: str, texts: dict[str, str]) -> str:
        kind = self.engine.type_name
        return ", ".join(
            f"cast({texts.get(key, 'null')} as {kind(cell.type)}) as {self._quoted[cell.name]}"
            for key, cell in self.inputs[name].cells.items()
        )

    @cached_property
    def _quoted(self) -> dict[str, str]:
        names = (cell.name for each in self.inputs.values() for cell in each.cells.values())
        return {name: self.engine.quote(name) for name in names}

    def _lateral(self, fixtures: list[Fixture], values: str, numbers: str) -> str:
        """Each input's rows travel as one text, which parses far faster than a VALUES list."""
        tables, views = [], []
        for name in self.inputs:
            rows = [(str(n), row) for n, each in enumerate(fixtures) for row in each[name]]
            columns = sorted({column for _, row in rows for column in row})
            lines = (_CELL.join([n, *(row.get(c, _NULL) for c in columns)]) for n, row in rows)
            text = _ROW.join(lines).replace("'", "''") or "-1"
            cells = {c: f"nullif(c[{n}], '{_NULL}')" for n, c in enumerate(columns, 2)}
            tables.append(
                f"{name}_all as materialized (select cast(c[1] as int) as dex_n,"
                f" {self._cast(name, cells)} from (select string_to_array(line, '{_CELL}') as c"
                f" from unnest(string_to_array('{text}', '{_ROW}')) dex_lines (line)) dex_cells)"
            )
            listed = ", ".join(self._quoted[c.name] for c in self.inputs[name].cells.values())
            views.append(f"{name} as (select {listed} from {name}_all where dex_n = dex_each.n)")
        starts = [f"with {', '.join(each)} " if each else "" for each in (tables, views)]
        return f"{starts[0]}select {values} from {numbers}, lateral ({starts[1]}"


def any_row(queries: Sequence[str]) -> str:
    """One query that gives the place of each of these that gives a row."""
    selects = (
        f"select distinct {n} as n from (\n{sql}\n) dex_found" for n, sql in enumerate(queries)
    )
    return "\nunion all\n".join(selects)


def backwards(fixture: Fixture) -> Fixture:
    return {name: rows[::-1] for name, rows in fixture.items()}
