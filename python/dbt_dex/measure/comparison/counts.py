"""The statements that count how two sets of rows differ. Each gives aggregates alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dbt_dex.built.reading import Reading, Rows, statement
from dbt_dex.measure.comparison.values import Tolerance, exact_value, printed_length


class Pair(NamedTuple):
    """One column on both sides."""

    old: str
    new: str
    family: str
    """The one that both types share, or else `other`."""
    tolerance: Tolerance | None = None
    totalled: bool = False
    data_type: str = ""
    """The one that both sides have, if they do."""


@dataclass
class ColumnCounts:
    """How one column differs between paired rows."""

    changed: int = 0
    became_null: int | None = None
    stopped_being_null: int | None = None
    total_change: float | None = None
    may_be_rounding: bool = False
    """Whether each change is so near zero that a sum that cancels could have made it."""


@dataclass
class RowCounts:
    """How many rows each side has, and how many differ."""

    before: int
    after: int
    removed: int
    added: int
    changed: int = 0
    columns: dict[Pair, ColumnCounts] = field(default_factory=dict)
    is_blurred: bool = False
    """Whether values count as the same that are not identical, so that a reader could tell."""

    @property
    def differs(self) -> bool:
        return bool(self.removed or self.added or self.changed)


def _count(condition: str) -> str:
    return f"sum(case when {condition} then 1 else 0 end)"


def _total(old: str, new: str, family: str) -> str:
    if family != "float":
        return f"(sum({new} * 1e0) - sum({old} * 1e0)) / nullif(abs(sum({old} * 1e0)), 0)"
    # Unknown for sizes at which it could overflow, which is an error on some engines.
    was, now = (f"sum(case when abs({v}) < 1e150 then {v} * 1e0 end)" for v in (old, new))
    # Counted, since engines disagree on whether NaN is the largest value.
    small = (f"count({v}) = count(case when abs({v}) < 1e150 then 1 end)" for v in (old, new))
    fits = " and ".join([*small, f"abs({was}) > 1e-150"])
    return f"case when {fits} then ({now} - {was}) / abs({was}) end"


def _any(conditions: Sequence[str]) -> str:
    """1 or 0. A CASE, since engines limit the depth of a long OR."""
    cases = "".join(f" when {condition} then 1" for condition in conditions)
    return f"case{cases} else 0 end" if conditions else "0"


def _share(value: float | str | None) -> float | None:
    if value is None or not math.isfinite(float(value)):
        return None
    return float(f"{float(value):.4g}")


def _is_opened(pair: Pair) -> bool:
    """Whether the parts of a nested value are compared, besides its text."""
    return bool(pair.tolerance and pair.tolerance.nested)


def _differs(n: int, pair: Pair, or_residue: bool = False) -> str:
    """1 or 0, for the `n`th column of two paired rows."""
    same = [f"o{n} = n{n}", f"o{n} is null and n{n} is null"]
    if pair.tolerance:
        sides = (f"{side}w{n}" if _is_opened(pair) else f"{side}{n}" for side in "on")
        same.append(pair.tolerance.holds(next(sides), next(sides), or_residue))
    elif pair.family == "float":  # not every engine holds NaN equal to itself
        same.append(f"o{n} <> o{n} and n{n} <> n{n}")
    return f"1 - {_any(same)}"


@dataclass(frozen=True)
class DifferenceCounter:
    """Counts over the rows before and after."""

    reading: Reading
    before: Rows
    after: Rows

    def stacked(self, pairs: Sequence[Pair]) -> Rows:
        """Both sides in one: `a` is 1 on an old row and `b` on a new one.

        Each column has `v`, its exact value. Some have `w`, a nested value as it is, or `p`, the
        length that it prints at. An engine computes only those that a statement reads.
        """
        sql, sides = self.reading.sql, []
        for side, rows in enumerate((self.before, self.after)):
            values = [f"{1 - side} as a", f"{side} as b"]
            for n, pair in enumerate(pairs):
                name = sql.quote(pair.new if side else pair.old)
                values.append(f"{exact_value(sql, name, pair.family)} as v{n}")
                if _is_opened(pair):
                    values.append(f"{name} as w{n}")
                if length := printed_length(sql, name, pair.family, pair.data_type):
                    values.append(f"{length} as p{n}")
            sides.append(f"select {', '.join(values)} from {rows.name}")
        return Rows.of("dex_both", "\nunion all\n".join(sides), [self.before, self.after])

    def _reprinted(self, pairs: Sequence[Pair]) -> str:
        """1 for a group of stacked rows in which a value prints in two ways."""
        return _any(
            [
                f"min(p{n}) <> max(p{n})"
                for n, pair in enumerate(pairs)
                if printed_length(self.reading.sql, "v", pair.family, pair.data_type)
            ]
        )

    def _paired(self, key: Sequence[Pair], others: Sequence[Pair], ranked: bool) -> Rows:
        """A row for each key, with each other column's old value `o` and new value `n`."""
        both = self.stacked([*others, *key])
        groups = [f"v{n + len(others)}" for n in range(len(key))]
        if ranked:
            order = (f"{'w' if _is_opened(pair) else 'v'}{n}" for n, pair in enumerate(others))
            window = f"partition by {', '.join(['a', *groups])} order by {', '.join(order)}"
            numbered = f"select dex_both.*, row_number() over ({window}) as place from dex_both"
            both, groups = Rows.of("dex_ranked", numbered, [both]), [*groups, "place"]
        values = ["sum(a) as a", "sum(b) as b", f"{self._reprinted([*others, *key])} as reprinted"]
        for n, pair in enumerate(others):
            for flag, side in (("a", "o"), ("b", "n")):
                values.append(f"max(case when {flag} = 1 then v{n} end) as {side}{n}")
                if _is_opened(pair):
                    values.append(f"max(case when {flag} = 1 then w{n} end) as {side}w{n}")
        select = f"select {', '.join(values)} from {both.name} group by {', '.join(groups)}"
        return Rows.of("dex_keys", select, [both])

    def keyed(
        self, key: Sequence[Pair], others: Sequence[Pair], ranked: bool = False
    ) -> RowCounts | None:
        """None if the key repeats. With `ranked`, rows that share it are paired in their order."""
        marks = "".join(f", a * b * ({_differs(n, p)}) as d{n}" for n, p in enumerate(others))
        marked = f"select dex_keys.*{marks} from dex_keys"
        rows = Rows.of("dex_marked", marked, [self._paired(key, others, ranked)])
        blurs = [f"d{n} = 0 and o{n} <> n{n}" for n, pair in enumerate(others) if pair.tolerance]
        asked = [_REPEATED, "sum(a)", "sum(b)", _count("b = 0"), _count("a = 0")]
        asked.append(f"sum({_any([f'd{n} > 0' for n in range(len(others))])})")
        asked.append(f"sum({_any(['reprinted = 1', *blurs])})")
        for n, pair in enumerate(others):
            asked.append(f"sum(d{n})")
            asked += [f"sum(case when {side}{n} is null then d{n} else 0 end)" for side in "no"]
            if pair.totalled:
                asked.append(_total(f"o{n}", f"n{n}", pair.family))
            if pair.tolerance:
                asked.append(f"sum(case when d{n} > 0 then {_differs(n, pair, True)} else 0 end)")
        cells = self._cells(f"select {', '.join(asked)} from dex_marked", rows)

        def number() -> int:
            return int(next(cells) or 0)

        repeated = number()
        counts = RowCounts(number(), number(), number(), number(), number())
        counts.is_blurred = bool(number())
        for pair in others:
            found = counts.columns[pair] = ColumnCounts(number(), number(), number())
            if pair.totalled:
                found.total_change = _share(next(cells))
            if pair.tolerance:
                found.may_be_rounding = not number() and bool(found.changed)
        return None if repeated else counts

    def _cells(self, select: str, rows: Rows) -> Iterator[Any]:
        return iter(self.reading.query(select, rows)[0])

    def _each(self, selects: list[str], pairs: Sequence[Pair]) -> list[list[Any]]:
        return (
            self.reading.query("\nunion all\n".join(selects), self.stacked(pairs))
            if selects
            else []
        )

    def _grouped(self, pairs: Sequence[Pair]) -> Rows:
        values = ", ".join(f"v{n}" for n in range(len(pairs)))
        sums = f"select sum(a) as a, sum(b) as b, {self._reprinted(pairs)} as reprinted"
        select = (
            f"{sums}, {values} from dex_both group by {values}"
            if pairs
            else f"{sums} from dex_both"
        )
        return Rows.of("dex_groups", select, [self.stacked(pairs)])

    def multiset(self, pairs: Sequence[Pair]) -> RowCounts:
        select = f"select sum(a), sum(b), {_SURPLUS}, sum(reprinted) from dex_groups"
        before, after, removed, added, reprinted = (
            int(n or 0) for n in self._cells(select, self._grouped(pairs))
        )
        return RowCounts(before, after, removed, added, is_blurred=bool(reprinted))

    def repeated(self, key: Sequence[Pair]) -> int:
        """The new side's further copies of keys that the old side has."""
        select = "select sum(b - a) from dex_groups where a > 0 and b > a"
        return int(next(self._cells(select, self._grouped(key))) or 0)

    def each_alone(self, pairs: Sequence[Pair]) -> dict[Pair, tuple[int, int, int, float | None]]:
        """For each column alone: its values lost, gained and not null, and its total's change."""
        selects = []
        for n, pair in enumerate(pairs):
            total = "nullif(1e0, 1e0)"
            if pair.totalled:
                value = f"v{n}"
                if pair.family == "float":  # still too large for a total, but it cannot overflow
                    value = f"case when abs(v{n}) > 1e150 then 1e150 else v{n} * 1e0 end"
                total = _total(f"{value} * a", f"{value} * b", pair.family)
            values = f"select v{n}, sum(a) as a, sum(b) as b from dex_both group by v{n}"
            selects.append(f"select {n}, {_SURPLUS}, count(v{n}), {total} from ({values}) dex_bag")
        return {
            pairs[n]: (int(lost or 0), int(gained or 0), int(filled), _share(total))
            for n, lost, gained, filled, total in self._each(selects, pairs)
        }

    def unique(self, keys: Sequence[Sequence[Pair]]) -> dict[Sequence[Pair], int]:
        """Those of the keys that no two rows of one side share, with the rows that each pairs."""
        pairs = list(dict.fromkeys(pair for key in keys for pair in key))
        selects = []
        for n, key in enumerate(keys):
            values = ", ".join(f"v{pairs.index(pair)}" for pair in key)
            groups = f"select sum(a) as a, sum(b) as b from dex_both group by {values}"
            selects.append(f"select {n}, {_REPEATED}, sum(a * b) from ({groups}) dex_key")
        found = self._each(selects, pairs)
        return {keys[n]: paired for n, repeated, paired in sorted(found) if repeated == 0}

    def listing(self, key: Sequence[Pair], others: Sequence[Pair]) -> str:
        """A query for the rows that differ, each with its side."""
        pairs, quote = [*key, *others], self.reading.sql.quote
        shown = "".join(f", v{n} as {quote(pair.new)}" for n, pair in enumerate(pairs))
        side = "case when a > b then 'before' else 'after' end as dex_side, abs(a - b) as dex_rows"
        select = f"select {side}{shown} from dex_groups where a <> b"
        rows = Rows.of("dex_differing", select, [self._grouped(pairs)])
        order = "".join(f"{n + 3}, " for n in range(len(key)))
        return statement(f"select * from {rows.name} order by {order}1 desc", rows)


_SURPLUS = "sum(case when a > b then a - b else 0 end), sum(case when b > a then b - a else 0 end)"
_REPEATED = _count("a > 1 or b > 1")
