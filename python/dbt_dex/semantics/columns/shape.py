"""The records of column lineage."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from dbt_dex.sql.types import Type, common


class Origin(NamedTuple):
    """A column of another dbt node, or with no column that node's rows, as for `count(*)`."""

    node: str
    column: str | None


@dataclass(frozen=True)
class Field:
    """One column of a query or a relation."""

    name: str
    """As the warehouse will spell it. Empty when the SQL gives the column no name."""
    type: Type
    origins: frozenset[Origin] = frozenset()
    """What feeds its value."""
    copied: bool = False
    """Whether it is its origins unchanged."""
    always_null: bool = False


@dataclass(frozen=True)
class Shape:
    """The columns of a relation."""

    fields: tuple[Field, ...] = ()
    tables: frozenset[str] = frozenset()
    """The nodes whose rows it is made of."""
    unknown: frozenset[Origin] | None = None
    """None if `fields` is all there is. Else where any further column would come from."""


class Problem(NamedTuple):
    """A reference in a query that the warehouse would refuse, or may."""

    kind: str
    """Such as `missing` or `ambiguous`. The rules of `plan` say what each means."""
    name: str


class Conversion(NamedTuple):
    """A use of a column that fails on a value which does not fit `to`."""

    origin: Origin
    to: Type
    is_unchanged: bool
    """Whether the column's own value is converted, and not one that is computed from it."""


@dataclass
class Usage:
    """What a query does besides producing its columns."""

    row_origins: set[Origin] = field(default_factory=set)
    """Columns that only decide which rows there are: filters, joins and grouping."""
    unpacked: set[Origin] = field(default_factory=set)
    """Arrays and JSON that are unpacked into rows."""
    computed_on: set[Origin] = field(default_factory=set)
    """Columns used in a way that depends on their type."""
    conversions: set[Conversion] = field(default_factory=set)
    union_pairs: set[tuple[str, str]] = field(default_factory=set)
    """The names that meet by position, in a union or a column list."""
    borrowed: list[tuple[str, str]] = field(default_factory=list)
    """Each bare name that no relation of its SELECT has, and what it means instead."""
    problems: set[Problem] = field(default_factory=set)


def origins_of(fields: Iterable[Field]) -> frozenset[Origin]:
    return frozenset(origin for each in fields for origin in each.origins)


def merged(name: str, fields: list[Field]) -> Field:
    """One column made of several, as in a union, a USING or an UNPIVOT."""
    copied, null = all(f.copied for f in fields), all(f.always_null for f in fields)
    return Field(name, common([f.type for f in fields]), origins_of(fields), copied, null)


def rows_of(tables: frozenset[str]) -> frozenset[Origin]:
    return frozenset(Origin(table, None) for table in tables)
