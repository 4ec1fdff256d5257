"""Random tests, models, and rows that pass the tests. Each relation has `id`, `k`, `x` and `s`."""

from typing import NamedTuple

NAMES = ["id", "k", "x", "s"]
NUMBERS = NAMES[:3]
VALUES = {
    "id": [1, 2, 3, None],
    "k": [1, 2, None],
    "x": [0, 1, 3, None],
    "s": ["1", "01", "a", None],
}
LOOPHOLES = [{"where": "x > 0"}, {"severity": "warn"}, {"error_if": ">9", "warn_if": ">9"}]
LOOPHOLES += [{"limit": 0}, {"fail_calc": "0"}]


class DataTest(NamedTuple):
    """One with a `config` has a loophole, so rows need not obey it."""

    kind: str
    table: str
    column: str | list[str]
    config: dict
    arguments: dict


def data_tests(rng):
    found = []
    for table in "abc":
        offered = [(0.8, "unique", "id", {}), (0.6, "not_null", "id", {})]
        offered += [(0.2, "unique", "s", {}), (0.5, "not_null", "k", {})]
        offered += [(0.3, "not_null", "x", {}), (0.3, "not_null", "s", {})]
        offered += [(0.2, "unique_combination_of_columns", ["k", "x"], {})]
        offered += [(0.3, "accepted_values", "x", {"values": [1]})]
        if table != "a":
            offered += [(0.6, "relationships", "k", {"to": "ref('a')", "field": "id"})]
        for chance, kind, column, arguments in offered:
            if rng.random() < chance:
                config = rng.choice(LOOPHOLES) if rng.random() < 0.2 else {}
                found.append(DataTest(kind, table, column, config, arguments))
    return found


def passes(test, tables):
    rows = tables[test.table]
    if test.kind == "unique_combination_of_columns":
        return len({tuple(row[name] for name in test.column) for row in rows}) == len(rows)
    values = [row[test.column] for row in rows if row[test.column] is not None]
    if test.kind == "not_null":
        return len(values) == len(rows)
    if test.kind == "unique":
        return len(set(values)) == len(values)
    return set(values) <= set(test.arguments.get("values") or [row["id"] for row in tables["a"]])


def rows_that_pass(rng, tests):
    tables = {name: [] for name in "abc"}
    for rows in tables.values():
        wanted = rng.choice([0, 2, 4, 4, 5, 5])
        for _ in range(wanted * 6):
            rows.append({name: rng.choice(values) for name, values in VALUES.items()})
            if len(rows) > wanted or not all(passes(t, tables) for t in tests if not t.config):
                rows.pop()
    return tables


class Queries:
    """Each gives the same rows whenever it is run on the same rows."""

    def __init__(self, rng, tables):
        self.rng, self.pick, self.tables = rng, rng.choice, [f"main.{name}" for name in tables]

    def model(self):
        if self.rng.random() < 0.5:
            return self.query()
        first, self.tables = self.query(), ["w", "w", "w", *self.tables]
        return f"with w as ({first}) {self.query('w')}"

    def query(self, start=None):
        if self.rng.random() > 0.1:
            return self.select(start)
        operation = self.pick(["union", "union all", "except", "intersect"])
        return f"({self.select(start)}) {operation} ({self.select()})"

    def column(self):
        return f"{self.pick(self.aliases)}.{self.pick(NUMBERS)}"

    def condition(self):
        a, b, alias = self.column(), self.column(), self.aliases[-1]
        return self.pick(
            [
                *[f"{a} = 1", f"{a} = {b}", f"{a} is not null", f"{a} is null", a, f"{a} <= 1"],
                *[f"{alias}.x in (1, 3)", f"({a} > 1 or {b} = 1)", f"not ({a} = 1 and {b} = 2)"],
                *[f"coalesce({a}, 0) > 0", f"coalesce({a}, 1) = 1", f"{a} is distinct from 1"],
                *[f"{a} not in (select id from main.c)", f"not ({a} = any (select k from main.c))"],
                *[f"{a} not between 2 and {b}", f"({a} > 1) is not true"],
                f"exists (select 1 from main.c as q where q.k = {a})",
            ]
        )

    def value(self):
        a, b = self.column(), self.column()
        partition = self.pick([a, f"{a}, {b}"])
        return self.pick(
            [
                *[a, a, a, "1", f"{a} + {b}", f"coalesce({a}, 0)", f"coalesce({a}, {b})"],
                f"case when {a} > {b} then {a} else {b} end",
                f"case when {a} between 1 and 2 then {a} end",
                f"count(*) over (partition by {partition})",
                f"rank() over (partition by {partition} order by {self.column()})",
            ]
        )

    def joins(self, start):
        self.aliases, sql = ["t"], f"{start or self.pick(self.tables)} as t"
        for alias in "uv"[: self.pick([0, 0, 1, 1, 1, 2])]:
            side = self.pick(["", "left", "left", "left", "right", "full"])
            on = f"{alias}.{self.pick(['id', 'id', 'id', 'k'])} = {self.pick(['t.k', self.column()])}"
            self.aliases.append(alias)
            on += self.pick(["", "", "", f" and {alias}.x = t.x", f" and {alias}.x = 1"])
            sql += f" {side} join {self.pick([*self.tables, 'main.a'])} as {alias} on {on}"
        return sql + (f" where {self.condition()}" if self.rng.random() < 0.4 else "")

    def select(self, start=None):
        rest, last = self.joins(start), self.aliases[-1]
        values = [f"{self.pick(self.aliases)}.id", self.value(), self.value()]
        text = self.pick([f"{last}.s", "t.s", f"cast({self.column()} as varchar)"])
        shape = self.pick(["plain", "distinct", "distinct", "grouped", "grouped", "numbered"])
        if shape == "grouped":
            keys = [values[0], self.pick([values[0], self.column()])]
            total = self.pick(["sum({})", "max({})", "count(distinct {})", "coalesce(min({}), 0)"])
            values, text = [*keys, total.format(self.column())], f"max({text})"
            rest += self.pick([" group by {}"] * 4 + [" group by rollup ({})"]).format(
                ", ".join(keys)
            )
        elif shape == "numbered":
            order = ", ".join(f"{alias}.{name}" for alias in self.aliases for name in NAMES)
            values[1] = self.column()
            number = f"row_number() over (partition by {values[1]} order by {order})"
            flags = [f"case when {number} = 1 then {n} else {1 - n} end" for n in (0, 1)]
            values[2] = self.pick([number, *flags])
            rest += self.pick(["", "", f" qualify {number} = 1"])
        elif self.rng.random() < 0.1:
            values[2] = "unnest([1, 1])"
        listed = ", ".join(f"{v} as {name}" for v, name in zip([*values, text], NAMES, strict=True))
        return f"select {'distinct' if shape == 'distinct' else ''} {listed} from {rest}"
