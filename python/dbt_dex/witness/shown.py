"""What a test expects: which row is meant, and the few columns in which its defects show."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import permutations

from sqlglot import exp

from dbt_dex.core.phrases import is_id, plural, spoken
from dbt_dex.mutation.behaviours import join_of, total_of
from dbt_dex.mutation.reads import Reads
from dbt_dex.semantics.column_origins import Root
from dbt_dex.witness.domains import ends_what, is_birth, is_made_up
from dbt_dex.witness.inputs import Fixture
from dbt_dex.witness.runner import Output

_EMPTY = {(None,), ("",)}
Edited = Sequence[tuple[exp.Expr, Output]]
"""For each defect: its place, and the rows that the model gives with it."""


class ColumnChooser:
    """Chooses the columns of a result that show some defects to a reader."""

    def __init__(self, reads: Reads, grain: Sequence[str]) -> None:
        self._reads = reads
        ids = [name for name, roots in reads.copies.items() if roots and is_id(name)]
        self._grain = [name.lower() for name in grain]
        self._ids = [name for name in self._grain if name in ids] or ids[:1]

    def needs(self, node: exp.Expr) -> set[Root]:
        """All that the expression with a defect reads, so that it has real work."""
        if isinstance(node, exp.Join):
            return self._reads.read(node)
        select, keys = node.parent_select, []
        if select and select.args.get("group") and total_of(node):
            keys = [each for each in select.selects if not each.find(exp.AggFunc)]
            keys = [each for each in keys if not keys[4:] or is_id(each.alias_or_name)]
        grouped = {root for each in keys for root in self._reads.read(each)}
        while not isinstance(node.parent, exp.Query | exp.Where | exp.Join | exp.And | None):
            node = node.parent
        return set() if isinstance(node, exp.Query) else self._reads.read(node) | grouped

    def showing(self, rows: Output, stable: Sequence[str], edited: Edited) -> list[str]:
        """For each defect that leaves the number of rows alone, a column that it changes."""
        changed: list[list[str]] = []
        for node, other in (each for each in edited if len(each[1].rows) == len(rows.rows)):
            names = [name for name in stable if rows.differs(other, [name])]
            names = names or rows.fewest_differing(other, list(stable))[-1:]
            own = [name for name in names if name.lower() in self._reads.shows(node)]
            plain = [name for name in names if not _is_hash(rows, name)]
            changed.append(own[:1] or plain or names)
        chosen: list[str] = []
        while changed := [names for names in changed if names and not {*names} & {*chosen}]:
            counts = Counter(name for names in changed for name in names)
            rank = {
                n: (c, not is_dull(rows, n), not is_birth(n), len(self._roots(n)))
                for n, c in counts.items()
            }
            chosen.append(max(rank, key=rank.__getitem__))
        return [name for name in stable if name in chosen]

    def beside(
        self, rows: Output, stable: Sequence[str], edited: Edited, showing: list[str]
    ) -> list[str]:
        """With the columns that say which row is which, in the order of the result."""
        reads, node = self._reads, edited[0][0]
        filled = [n for n in stable if set(rows.bag([n])) - _EMPTY and not _is_hash(rows, n)]
        filled = [name for name in filled if name not in showing]
        chosen = [name for name in filled if name.lower() in self._ids]
        read = reads.read(node)

        def is_read(name: str) -> bool:
            return not read.isdisjoint(reads.copies.get(name.lower(), []))

        if not showing:  # it is about rows, so say why they are there
            joins = {id(j): j for n, _ in edited if (j := join_of(n))}.values()
            is_unmatched = isinstance(node, exp.Join)
            about = [n for join in joins for n in self._brought(rows, stable, join, is_unmatched)][
                :4
            ]
            about = about or [name for name in filled if is_read(name) and name not in chosen][:1]
            chosen += about or ([] if chosen else (filled or list(stable))[:1])
        ranked = sorted(
            filled, key=lambda n: (n.lower() not in self._grain, not is_read(n), is_birth(n))
        )
        for name in ranked:
            is_label = reads.copies.get(name.lower()) or name.lower() in self._grain
            is_label = is_label or len(rows.bag([*chosen, *showing])) < len(rows.rows)
            if is_label and len(rows.bag([*chosen, name])) > len(rows.bag(chosen)):
                chosen.append(name)
        return [name for name in stable if name in chosen or name in showing]

    def _brought(
        self, rows: Output, stable: Sequence[str], join: exp.Join, is_unmatched: bool
    ) -> list[str]:
        """A column that comes from the joined rows."""
        joined = (c for c in join.find_all(exp.Column) if c.table == join.alias_or_name)
        slots = {slot for column in joined for slot, _ in self._reads.read(column)}
        sources = ((name, {slot for slot, _ in self._roots(name)}) for name in stable)
        names = [name for name, own in sources if own and own <= slots and not _is_hash(rows, name)]
        names = [
            name for name in names if is_dull(rows, name) == (is_unmatched and bool(join.side))
        ]
        return sorted(names, key=lambda n: (is_id(n), is_birth(n), len(self._roots(n))))[:1]

    def _roots(self, name: str) -> set[Root]:
        return self._reads.roots.get(name.lower(), set())

    def feeding(self, columns: Sequence[str]) -> set[Root]:
        return {root for name in columns for root in self._roots(name)}


def is_hash(value: object) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{32,}", str(value)))


def _is_hash(rows: Output, name: str) -> bool:
    return any(is_hash(value) for [value] in rows.bag([name]))


def is_dull(rows: Output, name: str) -> bool:
    return set(rows.bag([name])) <= {*_EMPTY, (0,)}


def effect(rows: Output, other: Output, columns: Sequence[str], showing: Sequence[str]) -> str:
    """What the test would meet with the defect, in words."""
    if len(rows.rows) != len(other.rows):
        return f"the model would give {plural(len(other.rows), 'row')}, not {len(rows.rows)}"
    shared = [name for name in columns if name in other.names]
    changed = [name for name in shared if rows.differs(other, [name])]
    labels = [name for name in shared if name not in changed]
    for name in sorted(changed, key=lambda each: each not in showing):
        ours, theirs = (each.bag([*labels, name]) for each in (rows, other))
        for *label, right in ours - theirs:
            wrong = [row[-1] for row in theirs - ours if [*row[:-1]] == label]
            if len(wrong) == 1:
                return f"`{name}` would be {spoken(wrong[0])}, not {spoken(right)}"
    return f"`{changed[0]}` would differ" if changed else "these values would be on other rows"


def is_odd(text: str) -> bool:
    """A negative number or a long fraction looks like the point of a test."""
    return bool(re.fullmatch(r"-[\d.]+|\d+\.\d{7,}", text))


def oddness(fixture: Fixture) -> int:
    """So do a null, and two rows with one time, amount or name, and what ends as it starts."""
    odd = 0
    for rows in fixture.values():
        names = {name for row in rows for name in row}
        for start, end in _spans(frozenset(names)):
            odd += 3 * sum(start in row and row[start] == row.get(end) for row in rows)
        for name in names:
            texts = [row[name] for row in rows if name in row]
            odd += len(rows) - len(texts) + 3 * sum(map(is_odd, texts))
            if not is_id(name) and len(set(texts)) < len(texts):
                odd += texts[0][:1].isdigit() + 2 * is_made_up(texts[0])
    return odd


@cache
def _spans(names: frozenset[str]) -> list[tuple[str, ...]]:
    return [pair for pair in permutations(names, 2) if ends_what(pair[1], pair[0])]
