"""The statements that count how two sets of rows differ. Each gives aggregates alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dbt_dex.analysis.reading import Reading, Rows

NOISE = 1e-13
"""Differences below this share of a column's mean size come from sums that cancel."""


class Pair(NamedTuple):
    """One column on both sides."""

    old: str
    new: str
    family: str
    """The one that both types share, or else `other`."""
    tolerance: float = 0
    totalled: bool = False


@dataclass
class ColumnCounts:
    changed: int = 0
    became_null: int | None = None
    stopped_being_null: int | None = None
    total_change: float | None = None
    is_noise: bool = False


@dataclass
class RowCounts:
    before: int
    after: int
    removed: int
    added: int
    changed: int = 0
    columns: dict[Pair, ColumnCounts] = field(default_factory=dict)

    @property
    def differs(self) -> bool:
        return bool(self.removed or self.added or self.changed)


def _count(condition: str) -> str:
    return f"sum(case when {condition} then 1 else 0 end)"


def _total(old: str, new: str) -> str:
    return f"(sum({new} * 1e0) - sum({old} * 1e0)) / nullif(abs(sum({old} * 1e0)), 0)"


def _share(value: Any) -> float | None:
    finite = value is not None and abs(float(value)) < float("inf")
    return float(f"{float(value):.4g}") if finite else None


def _differs(old: str, new: str, pair: Pair) -> str:
    same = [f"{old} = {new}", f"({old} is null and {new} is null)"]
    if pair.family == "float":  # not every engine holds NaN equal to itself
        same.append(f"({old} <> {old} and {new} <> {new})")
    if pair.tolerance:
        size = f"case when abs({old}) < abs({new}) then abs({old}) else abs({new}) end"
        same.append(f"abs({old} - {new}) < {pair.tolerance:e} * {size}")
    return f"case when {' or '.join(same)} then 0 else 1 end"


@dataclass(frozen=True)
class Counter:
    reading: Reading
    before: Rows
    after: Rows

    def value(self, name: str, family: str) -> str:
        """The column in a form that every engine can group and order."""
        sql = self.reading.sql
        text = sql.fragment("as_text") or "{}"
        if family in ("nested", "other"):
            text = sql.fragment("comparable_text") or text
        if family == "nested":
            text = sql.fragment("nested_text") or text
        is_plain = family in ("integer", "decimal", "float", "date", "timestamp")
        return ("{}" if is_plain else text).format(sql.quote(name))

    def stacked(self, pairs: Sequence[Pair]) -> Rows:
        """Both sides in one: `a` is 1 on an old row and `b` on a new one."""
        sides = []
        for side, rows in enumerate((self.before, self.after)):
            values = (
                f", {self.value(str(p[side]), p.family)} as v{n}" for n, p in enumerate(pairs)
            )
            sides.append(f"select {1 - side} as a, {side} as b{''.join(values)} from {rows.name}")
        return Rows.of("dex_both", "\nunion all\n".join(sides), [self.before, self.after])

    def keyed(
        self, key: Sequence[Pair], others: Sequence[Pair], ranked: bool = False
    ) -> RowCounts | None:
        """None if the key repeats. With `ranked`, rows that share it are paired in their order."""
        both, places = self.stacked([*others, *key]), range(len(others))
        groups = [f"v{n + len(others)}" for n in range(len(key))]
        if ranked:
            window = f"partition by {', '.join(['a', *groups])} order by "
            window += ", ".join(f"v{n}" for n in places)
            numbered = f"select dex_both.*, row_number() over ({window}) as place from dex_both"
            both, groups = Rows.of("dex_ranked", numbered, [both]), [*groups, "place"]
        sides = "".join(
            f", max(case when a = 1 then v{n} end) as o{n}"
            f", max(case when b = 1 then v{n} end) as n{n}"
            for n in places
        )
        by_key = (
            f"select sum(a) as a, sum(b) as b{sides} from {both.name} group by {', '.join(groups)}"
        )
        marks = "".join(
            f", a * b * {_differs(f'o{n}', f'n{n}', others[n])} as d{n}" for n in places
        )
        marked = Rows.of("dex_keys", by_key, [both])
        marked = Rows.of("dex_marked", f"select dex_keys.*{marks} from dex_keys", [marked])
        # CASE, since engines limit the depth of a long sum.
        any_mark = "".join(f" when d{n} > 0 then 1" for n in places)
        asked = [_REPEATED, "sum(a)", "sum(b)", _count("b = 0"), _count("a = 0")]
        asked.append(f"sum(case{any_mark} else 0 end)" if others else "0")
        asked += [f"sum(d{n})" for n in places]
        for n, pair in enumerate(others):
            asked += [f"sum(case when {s}{n} is null then d{n} else 0 end)" for s in "no"]
            asked += [_total(f"o{n}", f"n{n}")] * pair.totalled
            largest = f"max(case when d{n} > 0 then abs(o{n} - n{n}) end)"
            small = f"{largest} < {NOISE} * avg(abs(o{n})) and avg(abs(o{n})) < 1e300"
            asked += [f"case when {small} then 1 else 0 end"] * bool(pair.tolerance)
        cells = self._cells(f"select {', '.join(asked)} from dex_marked", marked)
        repeated, before, after, removed, added, changed = (int(next(cells) or 0) for _ in range(6))
        columns = {pair: ColumnCounts(int(next(cells) or 0)) for pair in others}
        for pair, found in columns.items():
            nulls = found.became_null, found.stopped_being_null = [
                int(next(cells) or 0) for _ in "no"
            ]
            found.total_change = _share(next(cells)) if pair.totalled else None
            found.is_noise = bool(pair.tolerance and next(cells) and not any(nulls))
        return None if repeated else RowCounts(before, after, removed, added, changed, columns)

    def _cells(self, select: str, rows: Rows) -> Iterator[Any]:
        return iter(self.reading.query(select, rows)[0])

    def _grouped(self, pairs: Sequence[Pair]) -> Rows:
        values = ", ".join(f"v{n}" for n in range(len(pairs)))
        sums = "select sum(a) as a, sum(b) as b"
        select = (
            f"{sums}, {values} from dex_both group by {values}"
            if pairs
            else f"{sums} from dex_both"
        )
        return Rows.of("dex_groups", select, [self.stacked(pairs)])

    def multiset(self, pairs: Sequence[Pair]) -> RowCounts:
        select = f"select sum(a), sum(b), {_SURPLUS} from dex_groups"
        before, after, removed, added = (
            int(n or 0) for n in self._cells(select, self._grouped(pairs))
        )
        return RowCounts(before, after, removed, added)

    def repeated(self, key: Sequence[Pair]) -> int:
        """The new side's further copies of keys that the old side has."""
        select = "select sum(b - a) from dex_groups where a > 0 and b > a"
        return int(next(self._cells(select, self._grouped(key))) or 0)

    def bags(self, pairs: Sequence[Pair]) -> dict[Pair, tuple[int, int, int, float | None]]:
        """For each column alone: its values lost, gained and not null, and its total's change."""
        selects = []
        for n, pair in enumerate(pairs):
            total = _total(f"v{n} * a", f"v{n} * b") if pair.totalled else "nullif(1e0, 1e0)"
            values = f"select v{n}, sum(a) as a, sum(b) as b from dex_both group by v{n}"
            selects.append(f"select {n}, {_SURPLUS}, count(v{n}), {total} from ({values}) dex_bag")
        found = (
            self.reading.query("\nunion all\n".join(selects), self.stacked(pairs)) if pairs else []
        )
        return {
            pairs[n]: (int(lost or 0), int(gained or 0), int(filled), _share(total))
            for n, lost, gained, filled, total in found
        }

    def unique(self, keys: Sequence[Sequence[Pair]]) -> dict[Sequence[Pair], int]:
        """Those of the keys that no two rows of one side share, with the rows that each pairs."""
        pairs = list(dict.fromkeys(pair for key in keys for pair in key))
        selects = []
        for n, key in enumerate(keys):
            values = ", ".join(f"v{pairs.index(pair)}" for pair in key)
            groups = f"select sum(a) as a, sum(b) as b from dex_both group by {values}"
            selects.append(f"select {n}, {_REPEATED}, sum(a * b) from ({groups}) dex_key")
        found = (
            self.reading.query("\nunion all\n".join(selects), self.stacked(pairs)) if keys else []
        )
        return {keys[n]: paired for n, repeated, paired in sorted(found) if repeated == 0}

    def listing(self, key: Sequence[Pair], others: Sequence[Pair]) -> Rows:
        """The rows that differ, each with its side."""
        pairs, quote = [*key, *others], self.reading.sql.quote
        shown = ", ".join(f"v{n} as {quote(pair.new)}" for n, pair in enumerate(pairs))
        side = "case when a > b then 'before' else 'after' end as dex_side, abs(a - b) as dex_rows"
        select = f"select {side}{', ' * bool(pairs)}{shown} from dex_groups where a <> b"
        return Rows.of("dex_differing", select, [self._grouped(pairs)])


_SURPLUS = "sum(case when a > b then a - b else 0 end), sum(case when b > a then b - a else 0 end)"
_REPEATED = _count("a > 1 or b > 1")
