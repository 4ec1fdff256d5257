"""Prove two bags equal, by pairing each row of one with a row of the other.

Some variables of the two are taken to be the same. Each side's other variables must then have at
most one choice, and have one whenever the other side does. That one rule proves a join on a key
equal to an EXISTS, a left join equal to an inner one, and a DISTINCT on a key needless. Aggregates
are equal if their bags are, given all that is known where they stand.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from dbt_dex.semantics.equivalence import bags, summaries
from dbt_dex.semantics.equivalence.aggregates import contents
from dbt_dex.semantics.equivalence.pairings import features, grouped_by, likeness, pairings
from dbt_dex.semantics.equivalence.solver import Solver
from dbt_dex.semantics.equivalence.values import (
    FALSE,
    TRUE,
    Bag,
    Value,
    all_of,
    all_same,
    any_of,
    applied,
    choose,
    conditions_of,
    implies,
    negated,
    parts_of,
    same,
    substitution,
    variable,
)

Given = tuple[Value, ...]
"""Conditions that are known to hold, the most relevant last."""
Links = Sequence[tuple[Value, Value]]
_MOST_CASES = 12
_MOST_MEANINGS = 8
_STEPS_A_BAG = 2_000
_STEPS_A_VALUE = 100


class BagProver:
    """Each method is true only if it has found a proof."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._known: dict[object, bool] = {}
        self.doubted: list[Value] = []
        """The outputs that could not be shown equal, though the rows could be paired."""

    def same_bags(self, first: Bag, second: Bag, given: Given = (), as_sets: bool = False) -> bool:
        self._solver.spend(_STEPS_A_BAG)
        first, second = bags.simplified(first), bags.simplified(second)
        if contents(first) == contents(second):
            return True
        return self._pair_up(first, second, given, as_sets) or self._same_cases(
            first, second, given, as_sets
        )

    def _pair_up(self, first: Bag, second: Bag, given: Given, as_sets: bool) -> bool:
        size = sum(1 for _ in parts_of([second.condition, *second.outputs]))
        for pairing in pairings(first, second):
            self._solver.spend(_STEPS_A_VALUE * size)
            other = second.put(pairing)
            if set(first.variables) == set(other.variables):
                if self._same_conditions(first, other, given):
                    given_both = (*given, *conditions_of(first.condition))
                    if self._same_outputs(first, other, given_both):
                        return True
            elif self._correspond(*_with_having_as_output(first, other), given, as_sets):
                return True
        return False

    def _same_conditions(self, first: Bag, second: Bag, given: Given) -> bool:
        for known, wanted in ((first, second), (second, first)):
            shared, own = _split(known, wanted)
            goal = all_of(_split(wanted, known)[1])
            if not self._follows((*given, *shared, *own), goal, all_of(own), goal):
                return False
        return True

    def _same_outputs(self, first: Bag, second: Bag, given: Given) -> bool:
        pairs = [(a, b) for a, b in zip(first.outputs, second.outputs, strict=True) if a != b]
        plain = [pair for pair in pairs if not _summaries(*pair)]
        if len(plain) > 1 and self._follows(given, all_of(same(*pair) for pair in plain)):
            pairs = [pair for pair in pairs if pair not in plain]
        for a, b in dict.fromkeys(pairs):
            if not self._follows(given, same(a, b), a, b):
                self.doubted.append(a)
                return False
        return True

    def _correspond(self, first: Bag, second: Bag, given: Given, as_sets: bool) -> bool:
        """For bags that share only some variables."""
        mine = tuple(each for each in first.variables if each not in second.variables)
        theirs = tuple(each for each in second.variables if each not in first.variables)
        outputs = zip(first.outputs, second.outputs, strict=True)
        plain = [(a, b) for a, b in outputs if a != b and not _aggregates(a, b)]
        keys = [*_key_links(first, mine, theirs)]
        keys += [(a, b) for b, a in _key_links(second, theirs, mine)]
        choices: list[Links] = [plain] if as_sets else [[], keys, plain]
        for links in (each for n, each in enumerate(choices) if each not in choices[:n]):
            left, right = [a for a, _ in links], [b for _, b in links]
            if not as_sets and not (
                self._is_determined(first, mine, left, given)
                and self._is_determined(second, theirs, right, given)
            ):
                continue
            link = all_same(left, right)
            both = (*given, *conditions_of(all_of([first.condition, second.condition, link])))
            if (
                self._has_counterpart(first, replace(second, variables=theirs), link, given)
                and self._has_counterpart(second, replace(first, variables=mine), link, given)
                and self._same_outputs(first, second, both)
            ):
                return True
            if not links:
                return False
        return False

    def _is_determined(
        self, bag: Bag, variables: Sequence[Value], links: Sequence[Value], given: Given
    ) -> bool:
        """Whether two rows that agree on the other variables and on `links` are one."""
        twin = substitution({each: variable(each.type) for each in variables})
        known = all_of([bag.condition, twin(bag.condition), all_same(links, map(twin, links))])
        goal = all_same(variables, map(twin, variables))
        return self._follows((*given, *_nearest_last(known, goal)), goal)

    def _has_counterpart(self, known: Bag, wanted: Bag, link: Value, given: Given) -> bool:
        shared, own = _split(known, wanted)
        goal = bags.exists(Bag(wanted.variables, all_of([*_split(wanted, known)[1], link])))
        return self._follows((*given, *shared, *own), goal, all_of(own), goal)

    def _same_cases(self, first: Bag, second: Bag, given: Given, as_sets: bool) -> bool:
        """Branch by branch, of the unions and outer joins that only one side has."""
        shapes = [frozenset(c.shape for c in conditions_of(b.condition)) for b in (first, second)]
        cases = [
            bags.cases_of(each, _MOST_CASES, shapes[0] & shapes[1]) for each in (first, second)
        ]
        mine, theirs = (
            [each for each in side if not self._follows((*given, each.condition), FALSE)]
            for side in cases
        )
        if len(cases[0]) == len(cases[1]) == 1:
            return not mine and not theirs
        if len(mine) != len(theirs):
            mine, theirs = self._fused(mine, given, as_sets), self._fused(theirs, given, as_sets)
        if len(mine) != len(theirs):
            return False
        for case in mine:
            wanted = features(contents(case))
            theirs.sort(key=lambda each: likeness(wanted, features(contents(each))), reverse=True)
            found = (each for each in theirs[:3] if self._pair_up(case, each, given, as_sets))
            if not (match := next(found, None)):
                return False
            theirs.remove(match)
        return True

    def _fused(self, cases: list[Bag], given: Given, as_sets: bool) -> list[Bag]:
        """With one bag for two that take different rows of the same tables."""
        for first, second in combinations(cases, 2):
            other = second.put(next(pairings(first, second)))
            if set(other.variables) != set(first.variables):
                continue
            overlap = (*given, first.condition, other.condition)
            is_harmless = all_same(first.outputs, other.outputs) if as_sets else FALSE
            if self._follows(overlap, is_harmless):
                pairs = zip(first.outputs, other.outputs, strict=True)
                outputs = tuple(choose(first.condition, *pair) for pair in pairs)
                both = Bag(first.variables, any_of([first.condition, other.condition]), outputs)
                rest = [each for each in cases if each is not first and each is not second]
                return self._fused([both, *rest], given, as_sets)
        return cases

    def _follows(self, given: Given, goal: Value, left: Value = TRUE, right: Value = TRUE) -> bool:
        """Summaries in `left` may equal some in `right`."""
        if goal == TRUE:
            return True
        if (answer := self._solver.ask(given, goal)) != "unknown":
            return answer == "follows"
        aggregates = _aggregates(goal, left, right)
        if not aggregates and (answer := self._solver.ask(given, goal, True)) != "unknown":
            return answer == "follows"
        lemmas = list(self._lemmas([left], [right], given))
        if lemmas and self._solver.ask((*given, *lemmas), goal) == "follows":
            return True
        near = list(dict.fromkeys([*aggregates, *_aggregates(*given[::-1])]))
        if not (near or lemmas):
            return False
        if self._by_meaning((*given, *lemmas), goal, near):
            return True
        return self._by_pieces((*given, *lemmas), goal, left, right)

    def _by_meaning(self, given: Given, goal: Value, values: Sequence[Value]) -> bool:
        values = values[:_MOST_MEANINGS]
        for of_one_row in (False, True) if any(v.op == "total" for v in values) else (False,):
            facts = [fact for each in values for fact in summaries.meaning(each, of_one_row)]
            if self._solver.ask((*given, *facts), goal, True) == "follows":
                return True
        return False

    def _by_pieces(self, given: Given, goal: Value, left: Value, right: Value) -> bool:
        """By the linearity of sums and counts."""
        sides = [[v for v in _aggregates(side) if v.op == "total"] for side in (left, right)]
        pieces = {each: summaries.in_pieces(each) for side in sides for each in side}
        mine, theirs = ([pieces[each] for each in side] for side in sides)
        totals = [each for each in _aggregates(*mine, *theirs) if each.op == "total"]
        if not (mine and theirs) or len(totals) > 2 * _MOST_MEANINGS:
            return False
        known = (*given, *(same(*pair) for pair in pieces.items()))
        known += tuple(self._lemmas(mine, theirs, given))
        if len(totals) <= 4:
            known += tuple(self._partitions(totals, given))
        return self._solver.ask(known, goal) == "follows" or self._by_meaning(
            known, goal, list(dict.fromkeys([*totals, *_aggregates(goal)]))
        )

    def _partitions(self, totals: Sequence[Value], given: Given) -> Iterator[Value]:
        """That one total is the sum of two others."""
        for pair in combinations(totals, 2):
            halves = [bags.opened(each) for each in pair]
            if len(totals) < 3 or halves[0].outputs[0].type != halves[1].outputs[0].type:
                continue
            fused = self._fused(halves, given, as_sets=False)
            for whole in (each for each in totals if each not in pair and len(fused) == 1):
                if self._pair_up(fused[0], bags.opened(whole), given, as_sets=False):
                    yield same(whole, applied("add", pair[0].type, pair))

    def _lemmas(
        self, left: Sequence[Value], right: Sequence[Value], given: Given
    ) -> Iterator[Value]:
        mine, theirs = _guarded(left), _guarded(right)
        others = {each: features(each) for each in theirs if each not in mine}
        for value in (each for each in mine if each not in theirs):
            wanted = features(value)
            alike = [each for each in others if (each.op, each.type) == (value.op, value.type)]
            alike.sort(key=lambda each: likeness(wanted, others[each]), reverse=True)
            for other in alike[:2]:
                guards = (*mine[value], *theirs[other])
                if self._same_summaries(value, other, ()):
                    yield same(value, other)
                    break
                if self._same_summaries(value, other, (*given, *guards)):
                    yield implies(all_of(guards), same(value, other))
                    break

    def _same_summaries(self, value: Value, other: Value, given: Given) -> bool:
        key = contents(Bag(condition=all_of(given), outputs=(value, other))).detail
        if key not in self._known:
            as_sets = value.op in ("exists", "min", "max")
            is_hopeless = not given and value.free != other.free
            self._known[key] = not is_hopeless and self.same_bags(
                bags.opened(value), bags.opened(other), given, as_sets
            )
        return self._known[key]


def _summaries(*values: Value) -> list[Value]:
    return [each for each in parts_of(values) if each.body]


def _aggregates(*values: Value) -> list[Value]:
    return [each for each in _summaries(*values) if each.op != "exists"]


def _guarded(values: Sequence[Value]) -> dict[Value, Given]:
    """The summaries in these values, each with the conditions under which it is first read."""
    seen: dict[Value, Given] = {}
    pending: list[tuple[Value, Given]] = [(each, ()) for each in values]
    for value, guards in pending:
        if value in seen:
            continue
        seen[value] = guards
        if value.op == "if":
            test, then, otherwise = value.args
            pending += [(test, guards), (then, (*guards, test))]
            pending.append((otherwise, (*guards, negated(test))))
        else:
            pending += [(each, guards) for each in value.args]
    return {value: guards for value, guards in seen.items() if value.body}


def _split(bag: Bag, other: Bag) -> tuple[list[Value], list[Value]]:
    """The conditions that the other bag has too, and the rest."""
    conditions, theirs = conditions_of(bag.condition), set(conditions_of(other.condition))
    own = [each for each in conditions if each not in theirs]
    shared = all_of(each for each in conditions if each in theirs)
    return _nearest_last(shared, all_of([*own, *theirs.difference(conditions)])), own


def _nearest_last(known: Value, goal: Value) -> list[Value]:
    return sorted(conditions_of(known), key=lambda each: len(each.free & goal.free))


def _with_having_as_output(first: Bag, second: Bag) -> tuple[Bag, Bag]:
    """Bags that are equal before a filter on aggregates, and agree on it, are equal after it."""
    filters = [
        [each for each in _split(bag, other)[1] if each.op != "either" and _aggregates(each)]
        for bag, other in ((first, second), (second, first))
    ]
    if not all(filters):
        return first, second
    first, second = (
        Bag(
            bag.variables,
            all_of(each for each in conditions_of(bag.condition) if each not in moved),
            (*bag.outputs, all_of(moved)),
        )
        for bag, moved in zip((first, second), filters, strict=True)
    )
    return first, second


def _key_links(
    bag: Bag, keys: Sequence[Value], rows: Sequence[Value]
) -> Iterator[tuple[Value, Value]]:
    """Each key of a GROUP BY, with the column that it is made of in one of these rows."""
    for key in keys:
        for origin in (each for each in grouped_by(bag, key) if each.op == "column"):
            if row := next((each for each in rows if each.type == origin.args[0].type), None):
                yield key, substitution({origin.args[0]: row})(origin)
