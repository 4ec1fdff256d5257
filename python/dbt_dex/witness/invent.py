"""Invent small fixtures that the inputs' tests allow. No value comes from the warehouse.

Values are drawn from tiny domains, so that rows meet across joins, share groups and tie by
themselves, and from the literals that the SQL compares each column with.

Keys, null-free columns and lists of values come from tests, contracts and snapshots. They are
carried through the DAG by GROUP BY, DISTINCT, de-duplications, filters and joins. A column that
is named as its table's id is taken as unique, and what rests on that alone is an
`untested_key`.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import permutations
from random import Random

from dbt_dex.profiler.calls import Names
from dbt_dex.semantics.column_origins import Root
from dbt_dex.witness import domains
from dbt_dex.witness.hints import Hints
from dbt_dex.witness.inputs import Fixture, Row, is_valid, orphans
from dbt_dex.witness.runner import FixtureRunner

PASSED_ON = 3
"""How many of an input's columns that the model only passes on get values."""
_SPANNING = ({"timestamp"}, {"date"}, {"time"}, {"integer"})


@dataclass(frozen=True)
class Style:
    """What kind of rows to invent."""

    nullable: Collection[Root] = ()
    """The columns that are null now and then, beside those that the SQL tests for null."""
    rows: tuple[int, int] = (1, 4)
    """The fewest and the most in an input."""
    awkward: bool = False
    """Whether keys differ only in letter case, or in where one ends and the next begins."""
    on_grid: bool = False
    """Whether times and durations are round and close, so that what is computed of them ties."""
    meeting: bool = False
    """Whether nearly all rows have the same keys, so that they get through many joins."""


@dataclass(eq=False)
class Domain:
    """The values of columns that have to meet."""

    usual: list[str]
    literals: list[str] = field(default_factory=list)
    joins: bool = False
    is_closed: bool = False
    grid: list[str] = field(default_factory=list)

    def few(self, rng: Random, style: Style) -> list[str]:
        """What one fixture draws from."""
        if style.meeting and self.joins and not self.literals:
            return self.usual[: 1 if rng.random() < 0.85 else 2]
        if style.on_grid and self.grid:
            return rng.sample(self.grid[: rng.choice([3, 4, 5, 10, 12])], 3)
        count = rng.choice([1, 1, 2, 2, 3, 12] if self.joins else [1, 2, 2, 3, 4, 12])
        if style.awkward and not self.is_closed and rng.random() < 0.7:
            first = self.usual[0]
            return ["1", "11"] if first.isdigit() else [first, first.swapcase(), *self.usual[1:2]]
        if not self.literals:
            start = 0 if self.joins else rng.randrange(len(self.usual[:5]))
            return (self.usual[start:] + self.usual[:start])[:count]
        pools = [self.literals] * 5 + [self.usual[:3]]
        return [rng.choice(rng.choice(pools)) for _ in range(min(count, 4))]


class Inventor:
    """Makes and varies fixtures for one model's inputs."""

    def __init__(self, names: Names, runner: FixtureRunner, hints: Hints | None = None) -> None:
        self._names, self.inputs = names, runner.inputs
        self.hints = hints = hints or Hints(runner.bound, names.family)
        groups = [list(group) for group in hints.meeting]
        wanted = set(hints.used)
        for name, source in self.inputs.items():
            passed = [root for root in hints.shown if root[0] == name and root not in hints.used]
            keys = [column for key in source.facts.keys for column in key]
            wanted.update(passed[:PASSED_ON], ((name, c) for c in [*source.required, *keys]))
            for link in source.links:
                for pair in zip(link.columns, link.parent_columns, strict=True):
                    if link.slot:
                        groups.append([(name, pair[0]), (link.slot, pair[1])])
                        wanted.add((link.slot, pair[1]))
        self._domains: dict[Root, Domain] = {}
        known = [
            r for r in sorted(wanted) if r[0] in self.inputs and r[1] in self.inputs[r[0]].cells
        ]
        for group in _merged([*groups, *([root] for root in known)]):
            if (members := [r for r in known if r in group]) and (domain := self._domain(members)):
                self._domains |= dict.fromkeys(members, domain)
                # A column that holds JSON in some rows may meet one that never does.
                flat = [root for root in members if not hints.paths[root]]
                if flat and flat != members and (own := self._domain(flat)):
                    self._domains |= dict.fromkeys(flat, own)
                    domain.literals = [*domain.literals, *own.usual[:2]]
        self.columns = {
            name: [c for c in source.cells if (name, c) in self._domains]
            for name, source in self.inputs.items()
        }
        self._spans = [
            (name, start, end)
            for name, columns in self.columns.items()
            for start, end in permutations(columns, 2)
            if domains.ends_what(end, start)
            and {self.inputs[name].cells[c].family for c in (start, end)} in _SPANNING
        ]

    def values(self, name: str, column: str) -> list[str]:
        domain = self._domains.get((name, column), Domain([]))
        return list(dict.fromkeys([*domain.usual[:7], *domain.literals[:3], *domain.grid[:7]]))

    def value(self, rng: Random, root: Root) -> str:
        domain = self._domains[root]
        usual = domain.usual if domain.is_closed else domain.usual[:4]
        return rng.choice(rng.choice([usual, domain.literals or usual]))

    def meeting(self, root: Root) -> list[Root]:
        """The columns that draw from the same values, itself among them."""
        return [each for each, domain in self._domains.items() if domain is self._domains[root]]

    def _reversals(self, fixture: Fixture) -> Iterator[tuple[Row, str, str]]:
        """The rows that end before they start, each with those two columns."""
        for name, start, end in self._spans:
            for row in (row for row in fixture[name] if start in row and end in row):
                # A date's text sorts as the date does, and so does a longer number's.
                if (len(row[end]), row[end]) < (len(row[start]), row[start]):
                    yield row, start, end

    def _domain(self, roots: list[Root]) -> Domain | None:
        hints, cells = self.hints, [self.inputs[name].cells[column] for name, column in roots]
        families = {cell.family for cell in cells}
        if families <= {"string", "json"}:
            families |= {hints.cast_to[root] for root in roots if root in hints.cast_to}
        order = ("hidden", "uuid", "boolean", "date", "timestamp", "time", *domains.NUMBERS, "json")
        family = next((each for each in order if each in families), min(families))
        keys = (self.inputs[name].facts.keys for name, _ in roots)
        joins = len(roots) > 1 or any(roots[0][1] in key for each in keys for key in each)
        words = max((self._names.words(cell.name) for cell in cells), key=lambda w: len(w[:2]))
        usual = domains.usual(words, family, joins)
        texts = [text for root in roots for text in hints.literals.get(root, [])]
        if family in domains.NUMBERS and words[-1:] != ["id"] and not joins:
            limits = (text for root in roots for text in hints.limits.get(root, []))
            near = (value for text in limits for value in domains.near(text, family))
            usual = list(
                dict.fromkeys([*usual[:2], *(v for v in near if float(v) > 1), *usual[2:]])
            )
        literals = [value for text in texts for value in domains.near(text, family)]
        paths = {path: values for root in roots for path, values in hints.paths[root].items()}
        if paths and family in ("string", "json"):
            literals += domains.documents(paths)
            usual = usual if literals[:-3] else literals
        lists = (self.inputs[name].known.values.get(column) for name, column in roots)
        if closed := [
            [v for text in each for v in domains.near(text, family)[:1]] for each in lists if each
        ]:
            usual = [
                value for value in closed[0] if all(value in each for each in closed)
            ] or closed[0]
            return (
                Domain(usual, [v for v in literals if v in usual] + usual, joins, True)
                if usual
                else None
            )
        grid = [] if literals or roots[0][1].lower().endswith("id") else domains.grid(words, family)
        return Domain(usual, literals, joins, grid=grid) if usual else None

    def fixture(self, rng: Random, style: Style) -> Fixture:
        few = {each: each.few(rng, style) for each in dict.fromkeys(self._domains.values())}
        nulls = {
            root: rng.choice(
                [0, 0, 0.3, 0.5] if root not in self.hints.null_tested else [0, 0.5, 1]
            )
            for root in self._domains
            if self._may_be_null(root, style)
        }
        most, fixture = rng.randint(*style.rows), {}
        for name in self.inputs:
            rows: list[Row] = []
            fixture[name] = rows
            count = rng.randint(min(style.rows[0], most), most)
            if rng.random() <= 0.04:
                continue
            for place in range(count):
                row = {}
                for column in self.columns[name]:
                    values = few[self._domains[name, column]]
                    if rng.random() >= nulls.get((name, column), 0):
                        row[column] = (
                            values[place % len(values)] if values[4:] else rng.choice(values)
                        )
                if rows and rng.random() < 0.25:  # like an earlier row, but for one column
                    row = rng.choice(rows) | dict(rng.sample(sorted(row.items()), len(row) > 0))
                self.add(rng, name, row, rows)
        return self.mended(rng, fixture)

    def _may_be_null(self, root: Root, style: Style) -> bool:
        asked = root in style.nullable or root in self.hints.null_tested
        return asked and root[1] not in self.inputs[root[0]].required

    def add(self, rng: Random, name: str, row: Row, rows: list[Row]) -> None:
        """With a new value in one column of each key that it would repeat."""
        source = self.inputs[name]
        for _ in range(4):
            settled = source.settled(row, rows)
            if settled is not None and source.settled(settled, rows) == settled:
                rows.append(settled)
                return
            for key in source.facts.keys:
                if key and any(all(row.get(c) == other.get(c) for c in key) for other in rows):
                    column = rng.choice(key)
                    taken = {other.get(column) for other in rows}
                    domain = self._domains.get((name, column), Domain([]))
                    fresh = [value for value in domain.usual if value not in taken]
                    row = row | ({column: fresh[0]} if fresh else {})

    def mended(self, rng: Random, fixture: Fixture) -> Fixture:
        """Give each orphan a parent. Take out the rows that are then still not allowed."""
        for row, start, end in (
            self._reversals(fixture) if self._spans and rng.random() < 0.8 else ()
        ):
            row[start], row[end] = row[end], row[start]
        for _, row, link in list(orphans(self.inputs, fixture)):
            if parents := fixture[link.slot or ""]:
                parent = rng.choice(parents)
                pairs = zip(link.columns, link.parent_columns, strict=True)
                row.update({own: parent[theirs] for own, theirs in pairs if theirs in parent})
        while not is_valid(self.inputs, fixture):
            lost = {id(row) for _, row, _ in orphans(self.inputs, fixture)}
            for name, rows in fixture.items():
                fixture[name] = kept = list[Row]()
                for row in rows:
                    if id(row) not in lost and self.inputs[name].allows([*kept, row]):
                        kept.append(row)
        return fixture

    def varied(self, rng: Random, fixture: Fixture, style: Style) -> Fixture:
        """The same with a few cells or rows changed."""
        fixture = {name: [dict(row) for row in rows] for name, rows in fixture.items()}
        for _ in range(rng.choice([1, 2, 3, 5]) if self._domains else 0):
            name, column = root = rng.choice(list(self._domains))
            rows, domain, action = fixture[name], self._domains[root], rng.random()
            value = rng.choice(domain.few(rng, style))
            if not rows or action < 0.3:
                similar = rng.choice(rows or self.fixture(rng, style)[name] or [{}])
                if len(rows) <= style.rows[1]:
                    self.add(rng, name, similar | {column: value}, rows)
            elif action < 0.36:
                rows.pop(rng.randrange(len(rows)))
            elif action < 0.5 and self._may_be_null(root, style):
                rng.choice(rows).pop(column, None)
            else:
                for row in rows if action > 0.85 else [rng.choice(rows)]:
                    row[column] = value
        return self.mended(rng, fixture)


def _merged(groups: list[list[Root]]) -> list[set[Root]]:
    merged: list[set[Root]] = []
    for group in map(set, groups):
        touching = [each for each in merged if each & group]
        merged = [each for each in merged if not each & group] + [group.union(*touching)]
    return merged
