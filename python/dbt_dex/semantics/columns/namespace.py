"""The names that one SELECT can see, and how a column reference finds its field."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sqlglot import Dialect, exp

from dbt_dex.semantics.columns.shape import Field, Origin, Problem, Shape, Usage, merged, origins_of
from dbt_dex.sql.types import signature

OUTER = "a column of the outer query"
NOT_COLUMNS = {"current_user", "current_role", "current_schema", "user", "sysdate", "rowid", "ctid"}


class Spelling:
    """How a warehouse spells and compares names."""

    def __init__(self, dialect: str | None) -> None:
        self.dialect, self._speller = dialect, Dialect.get_or_raise(dialect)
        self._ignores_case = not self._speller.case_sensitive("Aa")
        self.fold: Callable[[str], str] = str.lower if self._ignores_case else str

    def name(self, identifier: exp.Expr | None) -> str:
        if not isinstance(identifier, exp.Identifier) or self._ignores_case:
            return identifier.name if identifier else ""
        return self._speller.normalize_identifier(identifier.copy()).name


@dataclass
class Namespace:
    """The sources and aliases of one SELECT, and the SELECT around it."""

    fold: Callable[[str], str]
    """Makes names comparable: lower case where the warehouse ignores case."""
    usage: Usage
    outer: "Namespace | None" = None
    sources: list[tuple[str, Shape]] = field(default_factory=list)
    star: list[Field] = field(default_factory=list)
    """What `*` gives, with the columns of USING merged."""
    aliases: dict[str, Field] = field(default_factory=dict)
    _index: dict[str | None, dict[str, list[Field]]] = field(default_factory=dict)

    def add(self, alias: str, shape: Shape, using: list[str], using_first: bool) -> None:
        both = {}
        for name in using:
            sides = [self.find(name), self.find_in(shape, name) or self.missing(name)]
            both[self.fold(name)] = merged(sides[0].name, sides)
            self.usage.row_origins |= both[self.fold(name)].origins
            self.usage.computed_on |= both[self.fold(name)].origins
        left = [both.pop(self.fold(each.name), each) for each in self.star]
        keys = [self.fold(name) for name in using]
        right = (each for each in shape.fields if self.fold(each.name) not in keys)
        self.star = [*left, *both.values(), *right]
        if using_first and using:
            self.star.sort(key=lambda f: (*keys, self.fold(f.name)).index(self.fold(f.name)))
        self.sources.append((self.fold(alias), shape))
        self._index.clear()

    def hide_last(self, star: list[Field]) -> None:
        """A semi or anti join's relation is visible in its ON clause only."""
        self.sources.pop()
        self.star = star
        self._index.clear()

    @property
    def tables(self) -> frozenset[str]:
        return frozenset(table for _, shape in self.sources for table in shape.tables)

    @property
    def unknown(self) -> frozenset[Origin] | None:
        sets = [shape.unknown for _, shape in self.sources if shape.unknown is not None]
        return frozenset[Origin]().union(*sets) if sets else None

    def source(self, alias: str) -> Shape | None:
        found = next((shape for name, shape in self.sources if name == self.fold(alias)), None)
        return found or (self.outer.source(alias) if self.outer else None)

    def resolve(self, parts: list[str]) -> Field:
        """`a.b` is column b of the source a, or else field b of the struct a."""
        for place, part in enumerate(parts[:-1]):
            if shape := self.source(part):
                found = self.find_in(shape, parts[place + 1]) or self.missing(parts[place + 1])
                return self._inside(found, parts[place + 2 :])
        return self._inside(self.find(parts[0]), parts[1:])

    def find(self, name: str) -> Field:
        matches = self._named(None, self.star, name)
        if len(matches) > 1:
            self.usage.problems.add(Problem("ambiguous", name))
        if matches:
            return matches[0]
        if self.fold(name) in self.aliases:
            self.usage.borrowed.append((name.lower(), "an alias"))
            return self.aliases[self.fold(name)]
        if self.unknown is not None:
            return _assumed(name, self.unknown)
        if row := self.source(name):
            self.usage.borrowed.append((name.lower(), "a whole row"))
            origins = origins_of(row.fields)
            return Field(name, signature("row", [each.type for each in row.fields]), origins)
        if not self.outer:
            return self.missing(name)
        found = self.outer.find(name)
        if self.sources and Problem("missing", name) not in self.usage.problems:
            self.usage.borrowed.append((name.lower(), OUTER))
        return found

    def find_in(self, shape: Shape, name: str) -> Field | None:
        if matches := self._named(str(id(shape)), shape.fields, name):
            return matches[0]
        return None if shape.unknown is None else _assumed(name, shape.unknown)

    def missing(self, name: str) -> Field:
        if name.lower() not in NOT_COLUMNS:
            self.usage.problems.add(Problem("missing", name))
        return Field(name, signature("missing", name))

    def _named(self, key: str | None, fields: Sequence[Field], name: str) -> list[Field]:
        if key not in self._index:
            index = self._index[key] = {}
            for each in fields:
                index.setdefault(self.fold(each.name), []).append(each)
        return self._index[key].get(self.fold(name), [])

    def _inside(self, struct: Field, path: list[str]) -> Field:
        if not path:
            return struct
        self.usage.computed_on |= struct.origins
        return Field(path[-1], signature(struct.type, path), struct.origins)


def _assumed(name: str, places: frozenset[Origin]) -> Field:
    """A column of a relation whose columns are unknown. With several of those, it is of any one."""
    only = len(places) == 1
    origins = frozenset(Origin(o.node, o.column or (name if only else None)) for o in places)
    return Field(name, signature(sorted(origins, key=str), name.lower()), origins, copied=only)
