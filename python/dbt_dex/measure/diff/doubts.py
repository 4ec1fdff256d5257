"""Why rows that compare as equal may still not show that a change is harmless."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from dbt_dex.built.reading import Rows
from dbt_dex.changes.model_sql import AFTER, BEFORE, NotCompared
from dbt_dex.measure.diff.versions import Version, Versions
from dbt_dex.core.errors import CompileError, QueryError
from dbt_dex.core.phrases import short_name
from dbt_dex.project.manifest import Node
from dbt_dex.semantics.determinism import is_mere_chance, sorts_alike
from dbt_dex.sql.parse import NotUnderstood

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
        parents = versions.texts.slots.read_by(version.text or "")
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
                filter(None, map(self._unfilled, versions.texts.slots.read_by(version.text))), None
            )
        if self._few_rows(version.rows) > 1:  # a total of no rows is still one row
            return None
        with suppress(NotCompared, NotUnderstood, CompileError, QueryError):
            text = versions.texts.of(key, AFTER)
            parents = {
                each: versions.of(each, AFTER) for each in versions.texts.slots.read_by(text)
            }
            if above := next(filter(None, map(self._unfilled, parents)), None):
                return above
            if not self._few_rows(version.rows):
                fresh = versions.computed(text, parents)
                if not versions.budget.afford(key, fresh.cells) or self._few_rows(fresh.rows):
                    return key
        return None

    def is_mere_chance(self, node: Node, before: Version, after: Version, name: str) -> bool:
        bound = self.versions.bound
        with suppress(NotUnderstood, NotCompared):
            return is_mere_chance(bound(node, before, BEFORE), bound(node, after, AFTER), name)
        return False

    def sorts_alike(self, before: Version, after: Version) -> bool:
        with suppress(NotUnderstood):
            return sorts_alike(before.text or "", after.text or "", self.versions.texts.dialect)
        return False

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
