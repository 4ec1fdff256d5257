"""What a test expects: which row is meant, why it is there, and what the defect does."""

import re
from collections import defaultdict
from collections.abc import Iterator

from sqlglot import exp

from dbt_dex.core.phrases import plural, spoken
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import Root, outputs
from dbt_dex.witness.runner import Output
from dbt_dex.witness.stable import Expected

_EMPTY = {(None,), ("",)}


class ColumnChooser:
    """Chooses the few columns of a result that show a difference to a reader."""

    def __init__(self, bound: BoundModel) -> None:
        self._bound, query, origins = bound, bound.query, bound.origins
        values = {name.lower(): outputs(query, name) for name in query.named_selects}
        self._copies = {
            n: [r for v in each for r in origins.copies(v)] for n, each in values.items()
        }
        self._roots = {n: {r for v in each for r in origins.roots(v)} for n, each in values.items()}
        ids = (n for n, roots in self._copies.items() if roots and re.search(r"(^|_)(id|key)$", n))
        self._label = next(ids, "")
        self._columns: dict[object, list[exp.Column]] = defaultdict(list)
        for column in query.find_all(exp.Column):
            self._columns[column.this.meta.get("start")].append(column)

    def read(self, node: exp.Expr) -> set[Root]:
        """The inputs' columns that a part of the model's text is computed from."""
        starts = {each.this.meta.get("start") for each in node.find_all(exp.Column)} - {None}
        columns = (column for start in starts for column in self._columns[start])
        return {root for column in columns for root in self._bound.origins.roots(column)}

    def needs(self, node: exp.Expr) -> set[Root]:
        """The id, and all that the expression with the defect reads, so that it has real work."""
        while not isinstance(node.parent, exp.Query | exp.Where | exp.Join | exp.And | None):
            node = node.parent
        roots = set() if isinstance(node, exp.Query) else self.read(node)
        return roots.union(self._copies.get(self._label, [])[:1])

    def columns(self, node: exp.Expr, expected: Expected, other: Output) -> list[str]:
        """`other` is what the model gives with a defect at `node`."""
        rows, stable = expected
        filled = [name for name in stable if set(rows.bag([name])) - _EMPTY]
        filled = [name for name in filled if not _is_hash(rows, name)]
        first = [name for name in filled if name.lower() == self._label] or filled[:1]
        alias = node.find_ancestor(exp.Alias)
        own = [name for name in stable if alias and name.lower() == alias.alias.lower()]
        informative = sorted(filled, key=lambda name: is_dull(rows, name))
        choices = [[*first, name] for name in [*own, *informative, *stable]]
        if len(rows.rows) != len(other.rows):
            # A column that only the extra rows would change says which row is to stay.
            known = (name for name in informative if name in other.names)
            apart = [name for name in known if set(other.bag([name])) - set(rows.bag([name]))]
            telling = self._telling(node, expected, apart or informative)
            choices = [[*first, *(own or list(telling)[:1])]]
        chosen = next((each for each in choices if each and rows.differs(other, each)), stable)
        if chosen is stable:
            chosen = rows.fewest_differing(other, stable, first) or stable[:1]
        read = self.read(node)
        # Rows that look alike are told apart, if they can be by what the defect is about.
        # The column that shows it cannot do that, or its values could swap rows unseen.
        labels = chosen[:-1] or first
        for name in sorted(filled, key=lambda name: read.isdisjoint(self._of(name))):
            is_label = self._of(name) or len(rows.bag([*labels, *chosen])) < len(rows.rows)
            if is_label and len(rows.bag([*labels, name])) > len(rows.bag(labels)):
                labels = [*labels, name]
        return list(dict.fromkeys([*(each for each in labels if each != chosen[-1]), chosen[-1]]))

    def _of(self, name: str) -> list[Root]:
        return self._copies.get(name.lower(), [])

    def _telling(self, node: exp.Expr, expected: Expected, informative: list[str]) -> Iterator[str]:
        """Where the number of rows shows the defect, the columns that say more than an id does."""
        others = [name for name in informative if name.lower() != self._label]
        if isinstance(node, exp.Join) and node.side:
            joined = (c for c in node.find_all(exp.Column) if c.table == node.alias_or_name)
            slots = {slot for column in joined for slot, _ in self.read(column)}
            for name in expected.columns:
                sources = {slot for slot, _ in self._roots.get(name.lower(), ())}
                if sources and sources <= slots and is_dull(expected.rows, name):
                    yield name
        read = self.read(node)
        yield from (name for name in others if not read.isdisjoint(self._of(name)))
        yield from (name for name in others if not self._of(name))
        yield from others


def _is_hash(rows: Output, name: str) -> bool:
    return any(re.fullmatch(r"[0-9a-f]{32,}", str(value)) for [value] in rows.bag([name]))


def is_dull(rows: Output, name: str) -> bool:
    return set(rows.bag([name])) <= {*_EMPTY, (0,)}


def effect(rows: Output, other: Output, columns: list[str]) -> str:
    """What the test would meet with the defect, in words."""
    if len(rows.rows) != len(other.rows):
        return f"the model would give {plural(len(other.rows), 'row')}, not {len(rows.rows)}"
    for name in reversed(columns):
        if name in other.names and rows.differs(other, [name]):
            [wrong], [right] = (
                next(iter(a.bag([name]) - b.bag([name]))) for a, b in [(other, rows), (rows, other)]
            )
            return f"`{name}` would be {spoken(wrong)}, not {spoken(right)}"
    return "these values would be on other rows"
