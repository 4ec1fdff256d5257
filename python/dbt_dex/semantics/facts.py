"""What holds of a relation's rows, each fact with its evidence.

With the tests `unique` and `not_null` on `customers.id`, the facts of

    select id, count(*) as n from customers group by id

are that `id` is a key, by the GROUP BY alone, that `n` is never null, and that `id` is never null,
which `assumes` the `not_null` test. The test `unique` is not needed for any of them.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from dbt_dex.sql.types import Type

Kind = Literal["structure", "test", "constraint", "declaration", "count", "guess"]
"""A test or a constraint is one that stops a build. Any other is a mere declaration."""
ROW = "*"
"""The term that tells all rows apart. What fixes it is a key."""


class Ground(NamedTuple):
    """One reason to believe a fact."""

    kind: Kind
    source: str
    """A test's unique id, or words such as `GROUP BY`."""


Evidence = frozenset[Ground]
"""All that a fact rests on. Without any of it, the fact may fail."""
Terms = frozenset[Hashable]


def because(kind: Kind, source: str) -> Evidence:
    return frozenset([Ground(kind, source)])


@lru_cache(4096)
def beyond_structure(evidence: Evidence) -> Evidence:
    return frozenset(each for each in evidence if each.kind != "structure")


def is_proof(evidence: Evidence) -> bool:
    return all(each.kind in ("test", "constraint") for each in beyond_structure(evidence))


def assumes(evidence: Evidence) -> list[str]:
    """The tests and constraints that a proof needs."""
    return sorted(each.source for each in evidence if each.kind in ("test", "constraint"))


def plainest(choices: Iterable[Evidence | None]) -> Evidence | None:
    """Of several ways to know one fact, the one that takes least on trust."""
    ways = (each for each in choices if each is not None)
    return min(ways, key=lambda e: (not is_proof(e), len(assumes(e)), sorted(e)), default=None)


def together(needed: Iterable[Evidence | None]) -> Evidence | None:
    """The evidence for several facts at once, unless one of them is unknown."""
    found = Evidence()
    for each in needed:
        if each is None:
            return None
        found |= each
    return found


@dataclass(frozen=True)
class Passes:
    """A term on which two rows agree only if both pass a test, which a filter can see to."""

    term: Hashable
    test: Literal["not null", "true", "at most 1"]


class Dependency(NamedTuple):
    """Rows that agree on the `given` terms agree on the `fixed` ones. Two nulls agree."""

    given: Terms
    fixed: Terms
    evidence: Evidence


def depends(given: Iterable[Hashable], fixed: Hashable, evidence: Evidence) -> Dependency:
    return Dependency(frozenset(given), frozenset([fixed]), evidence)


def closure(known: Iterable[Hashable], rules: Iterable[Dependency]) -> set[Hashable]:
    """All terms that these fix."""
    found, waiting = set(known), list(rules)
    while ready := [rule for rule in waiting if rule.given <= found]:
        waiting = [rule for rule in waiting if not rule.given <= found]
        found.update(*(rule.fixed for rule in ready))
    return found


def explained(known: Iterable[Hashable], rules: Iterable[Dependency]) -> dict[Hashable, Evidence]:
    """The closure, with the evidence for each term. Structure is used before any assumption."""
    found, waiting = dict.fromkeys(known, Evidence()), list(rules)
    reached = set(found)
    while ready := [r for r in waiting if r.given <= reached and not r.fixed <= reached]:
        for rule in [each for each in ready if not beyond_structure(each.evidence)] or ready:
            evidence = rule.evidence.union(*(found[each] for each in rule.given))
            found.update(dict.fromkeys(rule.fixed - reached, evidence))
            reached |= rule.fixed
    return found


def without_null_tests(
    rules: Iterable[Dependency], not_null: Mapping[Hashable, Evidence] | Mapping[str, Evidence]
) -> list[Dependency]:
    """The rules, freed of each condition that a term in `not_null` be not null."""
    met: dict[Hashable, Evidence] = {Passes(t, "not null"): why for t, why in not_null.items()}
    found = []
    for given, fixed, evidence in rules:
        passed = [each for each in given if each in met]
        evidence = evidence.union(*(met[each] for each in passed))
        found.append(Dependency(given.difference(passed), fixed, evidence))
    return found


class Listed(NamedTuple):
    """The only values, other than null, that a column can hold."""

    values: list[str]
    evidence: Evidence


class ForeignKey(NamedTuple):
    """Each row with no null in `columns` has a match in the relation with this `node_key`."""

    columns: list[str]
    parent: str
    parent_columns: list[str]
    evidence: Evidence


@dataclass(frozen=True, eq=False)
class Facts:
    """What is known of one relation, by the names of its columns. All else is unknown."""

    rules: tuple[Dependency, ...] = ()
    not_null: Mapping[str, Evidence] = field(default_factory=dict)
    values: Mapping[str, Listed] = field(default_factory=dict)
    foreign_keys: tuple[ForeignKey, ...] = ()
    types: Mapping[str, Type] = field(default_factory=dict)
    is_collated: bool = False
    """Whether a collation may make two different texts equal."""

    @classmethod
    def of_keys(cls, keys: Iterable[Iterable[Hashable]], evidence: Evidence) -> "Facts":
        return cls(tuple(depends(key, ROW, evidence) for key in keys))

    def __or__(self, other: "Facts") -> "Facts":
        not_null = {
            name: plainest([self.not_null.get(name), other.not_null.get(name)]) or Evidence()
            for name in [*self.not_null, *other.not_null]
        }
        return Facts(
            tuple(without_null_tests(self.rules + other.rules, not_null)),
            not_null,
            {**self.values, **other.values},
            self.foreign_keys + other.foreign_keys,
            {**self.types, **other.types},
            self.is_collated or other.is_collated,
        )

    def proven(self) -> "Facts":
        """Only those that a proof may use."""
        return replace(
            self,
            rules=tuple(rule for rule in self.rules if is_proof(rule.evidence)),
            not_null={name: why for name, why in self.not_null.items() if is_proof(why)},
            values={name: each for name, each in self.values.items() if is_proof(each.evidence)},
            foreign_keys=tuple(key for key in self.foreign_keys if is_proof(key.evidence)),
        )

    def says_the_same_as(self, other: "Facts") -> bool:
        """Whatever the evidence."""
        mine, theirs = ({name: v.values for name, v in f.values.items()} for f in (self, other))
        same_nulls = self.not_null.keys() == other.not_null.keys()
        return self._fixed == other._fixed and same_nulls and mine == theirs

    def is_key(self, names: Iterable[Hashable]) -> bool:
        return ROW in closure(names, self.rules)

    def why_key(self, names: Iterable[Hashable]) -> Evidence | None:
        return explained(names, self.rules).get(ROW)

    @cached_property
    def _fixed(self) -> dict[Terms, Terms]:
        found = defaultdict[Terms, Terms](frozenset)
        for rule in self.rules:
            found[rule.given] |= rule.fixed
        return dict(found)

    @cached_property
    def ordered(self) -> list[Dependency]:
        """So that runs repeat. Keys come last."""

        def rank(rule: Dependency) -> tuple[bool, list[str], list[str]]:
            return ROW in rule.fixed, sorted(map(str, rule.given)), sorted(map(str, rule.fixed))

        return sorted(self.rules, key=rank)

    @cached_property
    def keys(self) -> list[list[str]]:
        """The smallest first. An empty one means at most one row."""
        starts = set(self._fixed)
        for key in list(filter(self.is_key, starts)):  # a hash gives way to its parts
            starts |= {key - fixed | given for given, fixed in self._fixed.items() if key & fixed}
        found = set()
        for start in starts:
            names = sorted(name for name in start if isinstance(name, str))
            if self.is_key(names):
                for name in names[::-1]:
                    if self.is_key(set(names) - {name}):
                        names.remove(name)
                found.add(tuple(names))
        return [list(key) for key in sorted(found, key=lambda key: (len(key), key))]


def constants(facts: Facts) -> set[str]:
    """The columns that hold one value in all rows."""
    listed = {name for name, each in facts.values.items() if len(each.values) == 1}
    return listed.union(str(n) for r in facts.rules if not r.given for n in r.fixed if n != ROW)
