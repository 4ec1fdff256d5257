"""Why rows that compare as equal may still not show that a change is harmless."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from sqlglot import exp

from dbt_dex.built.reading import Rows
from dbt_dex.commands.diff.texts import AFTER, BEFORE, NotCompared
from dbt_dex.commands.diff.versions import Version, Versions
from dbt_dex.core.errors import CompileError, QueryError
from dbt_dex.core.phrases import short_name
from dbt_dex.semantics.column_origins import ColumnOrigins, outputs
from dbt_dex.sql.parse import NotUnderstood, shared_tree, stored_name
from dbt_dex.sql.spelling import joins_of, plain_joins

_READS_ROWS = (exp.Column, exp.Star, exp.Query, exp.AggFunc, exp.Window)
_COLLATION_PROBES = ("= 'A'", "= '\u00e1'", "= 'a '", "< 'B'")
"""What `a` is compared with, where an engine cannot name a column's collation."""


@dataclass
class Doubts:
    """Checks of what a comparison that found no difference is worth."""

    versions: Versions

    def __post_init__(self) -> None:
        self._few_rows = cache(self._count_to_two)
        self._unfilled = cache(self._find_unfilled)

    def lack_of_rows(self, version: Version) -> str | None:
        """Why a model's parents give its SQL too little to work on, if they do."""
        versions = self.versions
        parents = versions.texts.parents(version.text or "")
        if parents and not any(
            self._few_rows(versions.of(key, side).rows)
            for key in parents
            for side in (AFTER, BEFORE)
            if side == AFTER or versions.texts.old(key)
        ):
            return "its parents have no rows"
        for key in filter(None, map(self._unfilled, parents)):
            return f"{short_name(key)} was built with no rows, though its SQL gives some"
        return None

    def _count_to_two(self, rows: Rows) -> int:
        select = f"select count(*) from (select 1 as one from {rows.name} limit 2) dex_few"
        return int(self.versions.reading.query(select, rows)[0][0])

    def _find_unfilled(self, key: str) -> str | None:
        """The model, this or one above it, that is empty only as after `dbt build --empty`."""
        versions = self.versions
        if versions.edits.after.nodes[key].kind != "model":
            return None
        version = versions.of(key, AFTER)
        if version.text:  # it is computed here, so only its parents can be unfilled
            return next(
                filter(None, map(self._unfilled, versions.texts.parents(version.text))), None
            )
        if self._few_rows(version.rows) > 1:  # a total of no rows is still one row
            return None
        with suppress(NotCompared, NotUnderstood, CompileError, QueryError):
            text = versions.texts.of(key, AFTER)
            parents = {each: versions.of(each, AFTER) for each in versions.texts.parents(text)}
            if above := next(filter(None, map(self._unfilled, parents)), None):
                return above
            if not self._few_rows(version.rows):
                fresh = versions.computed(text, parents)
                if not versions.budget.afford(key, fresh.cells) or self._few_rows(fresh.rows):
                    return key
        return None

    def is_mere_chance(self, both: Iterable[Version], name: str) -> bool:
        """Whether both sides draw a column in the same way from no input, as with `uuid()`."""
        with suppress(NotUnderstood, NotCompared):
            old, new = (self._draw(version, side, name) for side, version in enumerate(both))
            return old is not None and old == new
        return False

    def _draw(self, version: Version, side: int, name: str) -> exp.Expr | None:
        versions, text = self.versions, version.text or ""
        texts = versions.texts
        names = {key: f"dex.t{n}" for n, key in enumerate(texts.parents(text))}
        columns = {
            table: list(versions.reading.types(versions.of(key, side).rows))
            for key, table in names.items()
        }
        query = plain_joins(texts.filled(text, names), texts.dialect, columns.get)
        values = outputs(query, stored_name(name, texts.dialect))
        if len(values) != 1:
            return None
        *renames, draw = ColumnOrigins().walk(values[0], lambda _: [])
        # On the way out, a join could repeat the value or put a null in its place.
        is_direct = all(
            isinstance(each, exp.Column) and not joins_of(each.parent_select or each)
            for each in renames
        )
        return draw if is_direct and not draw.find(*_READS_ROWS) else None

    def sorts_alike(self, before: Version, after: Version) -> bool:
        """Whether the two sides' own SQL names the same collations, enums and order of rows."""
        if before.text == after.text:
            return True
        with suppress(NotUnderstood):
            return self._sorting(before) == self._sorting(after)
        return False

    def _sorting(self, version: Version) -> list[exp.Expr]:
        return [
            node
            for node in shared_tree(version.text or "", self.versions.texts.dialect).walk()
            if isinstance(node, exp.Collate)
            or (isinstance(node, exp.Order) and isinstance(node.parent, exp.Query))
            or (isinstance(node, exp.DataType) and node.is_type("enum"))
        ]

    def collates_alike(self, before: Version, after: Version) -> bool:
        """Whether each text column has the same collation on both sides. It reads no row."""
        reading = self.versions.reading
        named = reading.sql.fragment("collation_of")
        probes = [
            f"case when coalesce({{}}, 'a') {it} then 1 else 0 end" for it in _COLLATION_PROBES
        ]
        asked = ", ".join(
            probe.format(f"max({reading.sql.quote(name)})")
            for name, kind in reading.types(after.rows).items()
            if reading.family(kind) == "string"
            for probe in ([named] if named else probes)
        )
        if not asked:
            return True
        with suppress(QueryError):
            old, new = (
                reading.query(f"select {asked} from {each.rows.name} where 1 = 0", each.rows)
                for each in (before, after)
            )
            return old == new
        return False
