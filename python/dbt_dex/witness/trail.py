"""How far into a model a fixture's rows get, and how far a difference between two versions does."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.witness.edited import RESULT, EditedClauses
from dbt_dex.witness.inputs import Fixture
from dbt_dex.witness.runner import FixtureRunner, Output

MOST_STEPS = 40


class Progress(NamedTuple):
    """What one fixture does to the steps of a model, which are given by their places."""

    differing: frozenset[int]
    filled: frozenset[int]
    is_through: bool
    """Whether the last steps that were looked at differ."""

    @property
    def rank(self) -> tuple[int, int, int]:
        return max(self.differing, default=-1), len(self.differing), len(self.filled)


class Trail:
    """Counts and hashes the rows of each step that both versions have. It only guides a search.

    It starts with the edited CTEs and what they read, which costs less than the whole model.
    """

    def __init__(
        self,
        runner: FixtureRunner,
        edited: EditedClauses,
        runnable: Callable[[str], str],
        columns: Sequence[str],
    ) -> None:
        self._runner, self._edited, self._runnable = runner, edited, runnable
        self._columns, self._texts = columns, dict[int | str, str]()
        self._quote = cache(lambda name: exp.column(name, quoted=True).sql(runner.bound.dialect))
        shared = [name for name in edited.new if name in edited.old]
        self._reads = {name: set[str]() for name in edited.old | edited.new}
        for side in (edited.old, edited.new):
            for name, query in side.items():
                read = {table.name for table in query.find_all(exp.Table)} & side.keys()
                self._reads[name] |= read.union(*(self._reads[each] for each in read))
        self._shared = [name for name in shared if name == RESULT or name in self._reads[RESULT]]
        ends = [name for name in self._shared if name in edited.steps]
        # What only a later edit reads may well differ, as when a filter is moved.
        last = [name for name in ends if not any(name in self._reads[each] for each in ends)]
        self._aim(last or [RESULT])

    def extend(self) -> None:
        """Follow the rows to the model's result from now on."""
        self._aim([RESULT])

    def _aim(self, ends: list[str]) -> None:
        edited, self.is_whole = self._edited, RESULT in ends
        above = set[str]().union(*(self._reads[name] for name in ends))
        kinds = (exp.Where, exp.Join, exp.Having, exp.Qualify)
        passed = [n for n in self._shared if n in above and edited.new[n].find(*kinds)]
        passed += [n for n in self._shared if n in above and n in edited.steps and n not in passed]
        names = [name for name in self._shared if name in passed][-MOST_STEPS:] + ends
        self._ends = set(range(len(names) - len(ends), len(names)))
        self._names, self._above, self._queries = names, above, list[str]()

    def _text(self, name: str, query: exp.Expr) -> str:
        """With its name, if it is a CTE. One that both versions share is written once."""
        key = id(query) if name in self._edited.steps else name
        if key not in self._texts:
            self._texts[key] = (query.parent or query).sql(
                self._runner.bound.dialect, comments=False
            )
        return self._texts[key]

    def _query(self, side: dict[str, exp.Expr]) -> str:
        names, above = self._names, self._above
        ctes = [
            self._text(name, query)
            for name, query in side.items()
            if name != RESULT and (name in above or name in names)
        ]
        holder = next(iter(side.values())).find_ancestor(exp.With)
        start = "with recursive" if holder and holder.recursive else "with"
        selects = []
        for place, name in enumerate(names):
            source = self._quote(name)
            if name == RESULT:
                source = f"({self._text(name, side[name])})"
            hashed = [self._quote(each) for each in self._hashed(name)]
            digest = f"sum(hash({', '.join(hashed)}))" if hashed else "0"
            selects.append(f"select {place} as n, count(*) as c, {digest} as h from {source} dex_t")
        rows = " union all ".join(selects)
        return self._runnable(f"{start} {', '.join(ctes)} {rows}" if ctes else rows)

    def _hashed(self, name: str) -> Sequence[str]:
        edited = self._edited
        if name == RESULT:
            return self._columns
        if name not in edited.steps and self._reads[name].isdisjoint(edited.steps):
            return []
        old, new = edited.old[name], edited.new[name]
        if not (isinstance(old, exp.Query) and isinstance(new, exp.Query)):
            return []
        return [each for each in new.named_selects if each in old.named_selects and each != "*"]

    def progress(self, fixtures: list[Fixture]) -> list[Progress | None]:
        self._queries = self._queries or [
            self._query(self._edited.old),
            self._query(self._edited.new),
        ]
        before, after = (self._runner.run(sql, fixtures, stay=True) for sql in self._queries)
        return [
            self._progress(old, new) if old and new else None
            for old, new in zip(before, after, strict=True)
        ]

    def _progress(self, before: Output, after: Output) -> Progress:
        old, new = (set(map(tuple, each.rows)) for each in (before, after))
        differing = frozenset(place for place, *_ in old ^ new)
        filled = frozenset(place for place, count, _ in old | new if count)
        return Progress(differing, filled, not differing.isdisjoint(self._ends))
