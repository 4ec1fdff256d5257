"""Say the dependencies among a SELECT's terms in the names that it gives out.

    select o.id as order_id, c.name as name from orders as o join customers as c on c.id = o.buyer

`o.id` fixes `o.buyer`, which fixes `c.id`, which fixes `c.name`. The middle two are not given out,
and what is left is that `order_id` fixes `name`, with the evidence of all three steps.
"""

from collections.abc import Hashable, Mapping
from itertools import product

from dbt_dex.semantics.facts import (
    ROW,
    Dependency,
    Evidence,
    Passes,
    Terms,
    because,
    beyond_structure,
    explained,
)

_Way = frozenset[int]
"""Places among a SELECT's terms, which sort as the terms do not."""
_MOST_WAYS = 3
"""Of fixing one term. To keep all would take exponential time, and to lose one is safe."""
_COPIED = because("structure", "one value under two names")


def projected(outputs: Mapping[str, Hashable], rules: list[Dependency]) -> tuple[Dependency, ...]:
    """`outputs` holds the term of each name."""
    names: dict[Hashable, list[str]] = {}
    for name, each in outputs.items():
        names.setdefault(each, []).append(name)
    shown: dict[Hashable, Hashable] = {each: own[0] for each, own in names.items()}
    tests = {each for rule in rules for each in rule.given if isinstance(each, Passes)}
    passed = {each: Passes(shown[each.term], each.test) for each in tests if each.term in shown}
    shown.update(sorted(passed.items(), key=lambda item: str(item[1])))

    places = list(shown)
    ways = _ways(places, rules)
    starts = {way for rule in rules for way in _together(rule.given, ways)} | {_Way()}
    found = []
    for way in sorted(map(sorted, starts)):
        start = [places[place] for place in way]
        given, reached = frozenset(shown[each] for each in start), explained(start, rules)
        fixed = {name: reached[t] for name, t in outputs.items() if t in reached and t not in start}
        found += _by_assumptions(given, {ROW: reached[ROW]} if ROW in reached else fixed)
    for own in (each for each in names.values() if len(each) > 1):
        found += [Dependency(frozenset([name]), frozenset(own), _COPIED) for name in own]
    return tuple(found)


def _by_assumptions(given: Terms, fixed: Mapping[str, Evidence]) -> list[Dependency]:
    """One rule for the names that assume the same, so that none takes on another's tests."""
    groups: dict[Evidence, list[str]] = {}
    for name, evidence in fixed.items():
        groups.setdefault(beyond_structure(evidence), []).append(name)
    return [
        Dependency(given, frozenset(names), Evidence().union(*(fixed[name] for name in names)))
        for names in groups.values()
    ]


def _ways(shown: list[Hashable], rules: list[Dependency]) -> dict[Hashable, list[_Way]]:
    """For each term that the shown ones fix, a few sets of them that do."""
    ways = {each: [frozenset([place])] for place, each in enumerate(shown)}
    is_growing = True
    while is_growing:
        is_growing = False
        for given, fixed, _ in rules:
            for way, each in product(_together(given, ways), fixed - {ROW}):
                own = ways.setdefault(each, [])
                has_room = len(given) < 2 and len(own) < _MOST_WAYS
                if not own or (has_room and not any(other <= way for other in own)):
                    own.append(way)
                    is_growing = True
    return ways


def _together(terms: Terms, ways: dict[Hashable, list[_Way]]) -> list[_Way]:
    """Only a few are kept, and the same few in every run."""
    if not ways.keys() >= terms:
        return []
    found = [_Way()]
    for own in sorted((ways[each] for each in terms), key=lambda own: [*map(sorted, own)]):
        found = [way | more for way in found for more in own][: _MOST_WAYS + 1]
    return found
