"""The one way to run a model's SQL over other tables than its parents.

    select * from "shop"."main"."orders" where placed_at < now()      as dbt compiles it
    select * from dex.dex_input_0 where placed_at < now()             after `put`
    select * from invented_orders where placed_at < cast('...' ...)   after `fill`

All else stays the author's text, line for line. Two versions of a model that go through one
`Slots` read the same slot for the same parent, and the same time. Only where a model's Jinja
inspects a parent must dbt compile it again (`Compiler.variant`), and `put` takes that SQL too.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from dbt_dex.project.manifest import Node
from dbt_dex.project.relations import compiled_name, node_key
from dbt_dex.sql.clock import FixedClock
from dbt_dex.sql.patching import with_stand_ins, without_inlined

_SLOT = re.compile(r"\bdex\.(dex_input_\d+)\b")


def slot(number: int) -> str:
    return f"dex_input_{number}"


THIS = slot(999_999)
"""The slot of an incremental model's own table."""


@dataclass
class Slots:
    """Numbered names that stand for parents in SQL, and a clock that stands still."""

    parents: dict[str, list[Node]]
    """By slot. A seed that is also a source is one input with two nodes."""
    dialect: str | None

    @classmethod
    def of(cls, parents: Iterable[Node], dialect: str | None) -> Self:
        """A slot for each relation that these nodes name."""
        same: dict[str, list[Node]] = {}
        for parent in parents:
            same.setdefault(node_key(parent), []).append(parent)
        return cls({slot(number): nodes for number, nodes in enumerate(same.values())}, dialect)

    @cached_property
    def by_node(self) -> dict[str, str]:
        """The slot of each unique id."""
        return {node.id: name for name, nodes in self.parents.items() for node in nodes}

    @cached_property
    def _now(self) -> FixedClock:
        return FixedClock.now(self.dialect)

    def put(self, sql: str, relations: Mapping[str, str] | None = None) -> str:
        """Compiled SQL with a slot for each parent, and without the CTEs of ephemeral ones.

        `relations` maps each name in the SQL to a unique id, if `ref` gave other names there.
        """
        if relations is None:
            relations = {compiled_name(n): n.id for nodes in self.parents.values() for n in nodes}
        slots = {relation: f"dex.{self.by_node[key]}" for relation, key in relations.items()}
        return with_stand_ins(without_inlined(sql, self.dialect), slots, self.dialect)

    def read_by(self, text: str) -> list[str]:
        """The unique ids of the parents whose slots are in this SQL."""
        return [self.parents[name][0].id for name in dict.fromkeys(_SLOT.findall(text))]

    def swap(self, text: str, tables: Mapping[str, str]) -> str:
        """With `tables`, by unique id, for their slots. The other slots and the clock stay."""
        names = {self.by_node[key]: table for key, table in tables.items()}
        return _SLOT.sub(lambda found: names.get(found[1], found[0]), text)

    def fill(
        self, text: str, tables: Mapping[str, str] | None = None, clock: FixedClock | None = None
    ) -> str:
        """SQL that runs over `tables`, by unique id. Another slot reads a CTE of its own name."""
        names = {self.by_node[key]: table for key, table in (tables or {}).items()}
        text = (clock or self._now).put_in(text, self.dialect)
        return _SLOT.sub(lambda found: names.get(found[1], found[1]), text)
