"""Make fixtures awkward where an edit reads them: nulls, ties, repeats, gaps and boundaries."""

from collections.abc import Mapping
from random import Random

from dbt_dex.semantics.column_origins import Root
from dbt_dex.witness.domains import NUMBERS
from dbt_dex.witness.edge_values import EdgeValues
from dbt_dex.witness.inputs import Fixture, Row
from dbt_dex.witness.invent import Inventor, Style

MOST_COPIES = 23
_KINDS = {"date": "timestamp", **dict.fromkeys(NUMBERS, "number")}


class Stressor:
    """Makes generations of fixtures, each from the most promising ones so far."""

    def __init__(
        self,
        inventor: Inventor,
        literals: Mapping[Root, list[str]],
        counts: list[int],
        dialect: str | None,
    ) -> None:
        """It aims at the columns in `literals`. `counts` are numbers of rows that may matter."""
        self._inventor, self._inputs, self._dialect = inventor, inventor.inputs, dialect
        self._literals, self._rng = literals, Random(0)
        self._counts = [count for count in counts if 1 < count <= MOST_COPIES]
        self._all = [(slot, name) for slot, names in inventor.columns.items() for name in names]
        self._aimed = [root for root in self._all if root in literals] or self._all
        self._deciding = [root for root in self._all if root in inventor.hints.deciding]
        self._edges: dict[Root, EdgeValues] = {}

    def generation(self, size: int, parents: list[Fixture]) -> list[Fixture]:
        rng, found = self._rng, list[Fixture]()
        for number in range(size):
            if parents and number % 5:
                start = rng.choice(parents)
            elif len(found) > 8 and number % 3 and len(self._all) > 12:
                start = rng.choice(found)  # a copy costs far less than a new one
            else:
                start = self._inventor.fixture(rng, self._style())
            fixture = _copy_of(start)
            if parents and len(fixture) > 1 and rng.random() < 0.25:
                slot, donor = rng.choice(list(fixture)), rng.choice(parents + found)
                fixture[slot] = [dict(row) for row in donor[slot]]
            for _ in range(rng.choice([1, 1, 2, 3, 4, 6]) if self._all else 0):
                roots = rng.choice([self._aimed, self._aimed, self._aimed, self._deciding])
                self._stress(fixture, rng.choice(roots if roots and number % 7 else self._all))
            found.append(self._inventor.mended(rng, fixture))
        return found

    def repairs(self, size: int, faulty: list[tuple[Fixture, list[Root]]]) -> list[Fixture]:
        """Each fixture with other values, or fewer rows, in the columns that fail a test."""
        rng, found = self._rng, []
        for start, faults in rng.choices(faulty, k=size):
            fixture, roots = _copy_of(start), [root for root in faults if root in self._all]
            for root in rng.choices(roots, k=rng.choice([1, 2, 3, 5])) if roots else ():
                if (rows := fixture[root[0]])[1:] and rng.random() < 0.3:
                    rows.pop(rng.randrange(len(rows)))
                elif rows and rng.random() < 0.7 and (value := self._value(fixture, root)):
                    for row in rng.choice([rows, [rng.choice(rows)]]):
                        row[root[1]] = value
                else:
                    self._stress(fixture, root)
            found.append(self._inventor.mended(rng, fixture))
        return found

    def _style(self) -> Style:
        rng = self._rng
        return Style(
            nullable=rng.choice([(), (), self._aimed]),
            rows=rng.choice([(1, 2), (2, 3), (1, 4)]),
            awkward=rng.random() < 0.05,
            on_grid=rng.random() < 0.25,
            meeting=rng.random() < 0.7,
        )

    def _stress(self, fixture: Fixture, root: Root) -> None:
        rng, (slot, column) = self._rng, root
        rows, action = fixture[slot], rng.random()
        if not rows:
            rows += self._inventor.fixture(rng, self._style())[slot]
            return
        row = rng.choice(rows)
        if action < 0.03:
            rows.clear()
        elif action < 0.08:
            rows.remove(row)
        elif action < 0.2 and column not in self._inputs[slot].required:
            for each in rng.choice([[row], [row], rows]):
                each.pop(column, None)
        elif action < 0.3:
            count = rng.choice([1, 1, 2, *self._counts[:4]]) if len(rows) <= MOST_COPIES else 0
            if count > 2 and rng.random() < 0.5:
                rows[:] = [row]
            for _ in range(count - rng.randrange(2) if count > 1 else count):
                self._copy(fixture, root, row, varied=count > 2 and action < 0.24)
        elif action < 0.45:
            self._copy(fixture, root, row, varied=True)
        elif (value := self._value(fixture, root)) is not None:
            old = row.get(column)
            for each in rows if action > 0.92 else [row]:
                each[column] = value
            if action < 0.6:  # the rows that met it still do
                self._follow(fixture, root, old, value)

    def _copy(self, fixture: Fixture, root: Root, row: Row, varied: bool) -> None:
        value = self._value(fixture, root) if varied else None
        changes = {} if value is None else {root[1]: value}
        self._inventor.add(self._rng, root[0], row | changes, fixture[root[0]])

    def _follow(self, fixture: Fixture, root: Root, old: str | None, new: str) -> None:
        for slot, column in self._inventor.meeting(root):
            if self._family((slot, column)) == self._family(root):
                for row in fixture[slot]:
                    if row.get(column) == old:
                        row[column] = new

    def _value(self, fixture: Fixture, root: Root) -> str | None:
        rng, hints, (slot, column) = self._rng, self._inventor.hints, root
        usual = self._inventor.values(slot, column)
        is_fixed = column in self._inputs[slot].known.values or hints.paths.get(root)
        if is_fixed or rng.random() < (0.2 if root in self._literals else 0.7):
            return self._inventor.value(rng, root)
        kind = self._kind(root)
        peers = [root, *(each for each in self._aimed if self._kind(each) == kind)]
        others = [row[name] for source, name in peers for row in fixture[source] if name in row]
        if root not in self._edges:
            literals = [*self._literals.get(root, []) * 3, *hints.literals.get(root, [])]
            literals += hints.limits.get(root, [])
            cell = self._inputs[slot].cells[column]
            self._edges[root] = EdgeValues(cell, self._family(root), literals, self._dialect)
        value = self._edges[root].draw(rng, others)
        return rng.choice(usual) if value is None else value

    def _family(self, root: Root) -> str:
        family = self._inputs[root[0]].cells[root[1]].family
        return self._inventor.hints.cast_to.get(root, family) if family == "string" else family

    def _kind(self, root: Root) -> str:
        return _KINDS.get(family := self._family(root), family)


def _copy_of(fixture: Fixture) -> Fixture:
    return {slot: [dict(row) for row in rows] for slot, rows in fixture.items()}
