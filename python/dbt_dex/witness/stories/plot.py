"""Where the stories for some models start, and what the SQL on their way asks of the first rows.

    stg_events    select id, name as kind, value from events where not is_deleted
    solved        select id from stg_events where kind = 'status' and value in ('solved', 'closed')

A story for `solved` starts at `events`, and needs one kind of row there: `is_deleted` is false,
`name` is 'status', and `value` is 'solved' or 'closed'.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.core.phrases import is_id
from dbt_dex.project.relations import node_key
from dbt_dex.semantics.column_origins import Root, choices, outputs
from dbt_dex.semantics.values import literal
from dbt_dex.sql.clock import is_clock
from dbt_dex.witness import domains
from dbt_dex.witness.inputs import Cell, Input
from dbt_dex.witness.invent import PASSED_ON
from dbt_dex.witness.stories.steps import Steps, StoryStep

MOST_KINDS = 6
"""Of rows in one table, for one model."""


class Choice(NamedTuple):
    """The values that the SQL looks for in a column. None stands for null."""

    values: tuple[str | None, ...]
    is_needed: bool
    """Whether a row with another value is filtered out."""
    meets: Root | None = None
    """The ids that it holds in this kind of row, though not in others."""


Kind = dict[str, Choice]


class Plot:
    """A `Root` here names a relation that is invented, and one of its columns."""

    def __init__(self, steps: Steps, targets: list[StoryStep], depth: int | None = None) -> None:
        """Stories start `depth` models above the targets' parents, or else at the sources."""
        self._steps = steps
        self.carried: dict[str, StoryStep] = {}
        """Parents first."""
        self.invented: dict[str, Input] = {}
        self._choose(targets, depth)
        self.copies, self.roots = self._lifter(exact=True), self._lifter(exact=False)
        self.behind = cache(self._behind)
        self._all = list(dict.fromkeys([*self.carried.values(), *targets]))
        self.columns = self._wanted(targets)
        self.required = {(k, c) for k, each in self.invented.items() for c in each.required}
        self.accepted = {
            (key, name): list(map(targets[0].anywhere, values))
            for key, each in self.invented.items()
            for name, values in each.known.values.items()
        }
        self._let_ids_repeat()
        self.keys = {key: list(each.facts.keys) for key, each in self.invented.items()}
        for step in self.carried.values():
            self._lift_tests(step)
        self.compared: dict[Root, list[str]] = defaultdict(list)
        """All that any model compares each column with."""
        self.cast_to: dict[Root, str] = {}
        self.nullable: set[Root] = set()
        for step in self._all:
            self._lift_hints(step)
        self.meeting: list[list[Root]] = []
        self.fixed: dict[Root, str] = {}
        """The columns that are joined to a constant of a carried model."""
        self.linked: set[Root] = set()
        """The foreign keys that a test declares."""
        self._kinds = {step: self._own_kinds(step) for step in self._all}
        self._lift_links()
        self.kinds = cache(self._inherited_kinds)

    def above(self, target: StoryStep) -> tuple[list[str], list[StoryStep]]:
        """The relations that are invented for a model, and those that carry them to it."""
        keys = set(target.parents.values())
        for step in reversed(self.carried.values()):
            if step.key in keys:
                keys.update(step.parents.values())
        carried = [step for key, step in self.carried.items() if key in keys]
        return [key for key in self.invented if key in keys], carried

    def cell(self, root: Root) -> Cell:
        return self.invented[root[0]].cells[root[1]]

    def _choose(self, targets: list[StoryStep], depth: int | None) -> None:
        found, level, readers = dict[str, StoryStep](), targets, list(targets)
        while level and depth != 0:
            nodes = (each.nodes[0] for step in level for each in step.inputs.values())
            steps = filter(None, map(self._steps.through, nodes))
            level = [step for step in dict.fromkeys(steps) if step.key not in found]
            found |= {step.key: step for step in level}
            readers, depth = readers + level, depth and depth - 1
        by_id = {step.bound.node.id: step for step in found.values()}
        order = self._steps.knowledge.project.graph.in_order(by_id)
        self.carried = {by_id[key].key: by_id[key] for key in order}
        for step in readers:
            for slot, key in step.parents.items():
                if key not in found:
                    self.invented.setdefault(key, step.inputs[slot])

    def _let_ids_repeat(self) -> None:
        """Where any model partitions by a column that is only named as its table's id."""
        for step in self._all:
            for slot, source in step.inputs.items():
                doubted = (
                    key for key in source.known.presumed.keys if key not in source.facts.keys
                )
                own = [(slot, name) for key in doubted for name in key]
                for table, _ in self.lift(step, own, self.copies):
                    known = self.invented[table]
                    self.invented[table] = replace(known, facts=known.known.declared)

    def _lifter(self, exact: bool) -> Callable[[str, str], tuple[Root, ...]]:
        """For a relation's column, the invented ones that it copies, or else is computed from."""

        @cache
        def lifted(key: str, column: str) -> tuple[Root, ...]:
            if not (step := self.carried.get(key)):
                cell = self.invented[key].cells.get(column) if key in self.invented else None
                return ((key, column),) if cell and cell.family != "hidden" else ()
            follow = step.bound.origins.copies if exact else step.bound.origins.roots
            own = (root for value in outputs(step.bound.query, column) for root in follow(value))
            return tuple(self.lift(step, own, lifted))

        return lifted

    def lift(
        self, step: StoryStep, own: Iterable[Root], by: Callable[[str, str], tuple[Root, ...]]
    ) -> list[Root]:
        """From the columns of a model's inputs to the invented ones."""
        slots = step.parents
        return sorted({r for slot, name in own if slot in slots for r in by(slots[slot], name)})

    def _behind(self, key: str, column: str) -> list[tuple[StoryStep, exp.Expr]]:
        """All whose value a relation's column may take, in each model from there up."""
        found = []
        if step := self.carried.get(key):
            origins = step.bound.origins
            for value in outputs(step.bound.query, column):
                for node in origins.walk(value, choices):
                    found.append((step, node))
                    if (root := origins.root(node)) and root[0] in step.parents:
                        found += self.behind(step.parents[root[0]], root[1])
        return list({id(each[1]): each for each in found}.values())

    def namesakes(self, key: str, column: str) -> set[Root]:
        """A relation's column, and those above that it copies, also of carried models."""
        roots = ((step, step.bound.origins.root(node)) for step, node in self.behind(key, column))
        found = {(s.parents[r[0]], r[1]) for s, r in roots if r and r[0] in s.parents}
        return found | {(key, column)}

    def summed(self, key: str, column: str) -> set[Root]:
        """The columns that it is a total of, as `namesakes` gives them."""
        totals = (each for each in self.behind(key, column) if isinstance(each[1], exp.Sum))
        return {
            root
            for step, total in totals
            for slot, name in step.bound.origins.copies(total.this)
            if slot in step.parents
            for root in self.namesakes(step.parents[slot], name)
        }

    def _constants(self, step: StoryStep, columns: list[Root]) -> set[str]:
        """The texts that carried models put into these columns of a model's inputs."""
        behind = (
            e
            for s, name in columns
            if s in step.parents
            for e in self.behind(step.parents[s], name)
        )
        texts = (literal(node) for _, node in behind if not node.is_number)
        return {step.anywhere(text) for text in texts if text is not None}

    def _wanted(self, targets: list[StoryStep]) -> dict[str, list[str]]:
        wanted: dict[str, set[str]] = defaultdict(set)

        def want(step: StoryStep, roots: Iterable[Root]) -> None:
            for slot, name in (root for root in roots if root[0] in step.parents):
                wanted[step.parents[slot]].add(name)

        for step in targets:
            want(step, read_by(step))
        for key, step in reversed(self.carried.items()):
            wanted[key] |= self._steps.tested(step).identifying
            step.wanted |= wanted[key]
            values = (value for name in wanted[key] for value in outputs(step.bound.query, name))
            want(step, (root for value in values for root in step.bound.origins.roots(value)))
            want(step, step.hints.deciding)
        return {
            key: [
                name
                for name, cell in source.cells.items()
                if name in wanted[key] | source.identifying and cell.family != "hidden"
            ]
            for key, source in self.invented.items()
        }

    def _lift_tests(self, step: StoryStep) -> None:
        """The tests of a staging model say what its source holds."""
        tested, query = self._steps.tested(step), step.bound.query
        if len(step.parents) > 1 or query.find(exp.Group, exp.Distinct, exp.Window, exp.Join):
            return

        def copied(name: str) -> list[Root]:
            own = map(step.bound.origins.only_root, outputs(query, name))
            return self.lift(step, filter(None, own), self.copies)

        self.required.update(root for name in tested.required for root in copied(name))
        for name, values in tested.known.values.items():
            self.accepted |= dict.fromkeys(copied(name), values)
        [parent] = step.parents.values()
        inherited = next(iter(step.inputs.values())).known.declared
        for key in tested.facts.keys:
            roots = [root for name in key for root in copied(name)]
            is_new = parent in self.invented or not inherited.keys
            if is_new and len(roots) == len(key) and len({table for table, _ in roots}) == 1:
                self.keys[roots[0][0]].append([name for _, name in roots])

    def _lift_hints(self, step: StoryStep) -> None:
        hints = step.hints
        for own, texts in hints.literals.items():
            for root in self.lift(step, [own], self.copies):
                self.compared[root] += texts
        for own in (own for own, paths in hints.paths.items() if paths):
            for root in self.lift(step, [own], self.copies):
                self.compared[root] += []
        for own, family in hints.cast_to.items():
            self.cast_to |= dict.fromkeys(self.lift(step, [own], self.copies), family)
        fallbacks = step.bound.query.find_all(exp.Coalesce)
        replaced = (each.this for each in fallbacks if not each.find_ancestor(exp.MD5))
        roots = (root for each in replaced for root in step.bound.origins.copies(each))
        nullable = [*hints.null_tested, *(root for root in roots if not is_id(root[1]))]
        self.nullable.update(self.lift(step, nullable, self.copies))

    def _own_kinds(self, step: StoryStep) -> dict[str, dict[str, Kind]]:
        """By slot and by invented relation: what this model's own SQL looks for."""
        found: dict[str, dict[str, Kind]] = {slot: defaultdict(dict) for slot in step.parents}
        for own, root, choice in self._choices(step):
            kind = found[own[0]][root[0]]
            if (old := kind.get(root[1])) and old.is_needed >= choice.is_needed:
                extra = choice.values if old.is_needed == choice.is_needed else ()
                choice = Choice((*old.values, *extra), old.is_needed, old.meets or choice.meets)
            kind[root[1]] = choice
        return found

    def _choices(self, step: StoryStep) -> Iterator[tuple[Root, Root, Choice]]:
        hints = step.hints

        def near(root: Root, texts: Iterable[str | None], most: int) -> tuple[str | None, ...]:
            family = self.cell(root).family
            family = family if root in self.compared else self.cast_to.get(root, family)
            each = ([t] if t is None else domains.near(t, family)[:most] for t in texts)
            return tuple(value for values in each for value in values)

        found: list[tuple[Root, Root, Choice]] = []
        for own in sorted({*hints.literals, *hints.limits, *hints.passing, *hints.paths}):
            copies = self.lift(step, [own], self.copies)
            for root in copies:
                found.append((own, root, Choice(near(root, hints.passing.get(own, []), 1), True)))
                found.append((own, root, Choice(near(root, hints.literals.get(own, []), 3), False)))
                if paths := hints.paths.get(own):
                    found.append(
                        (own, root, Choice(tuple(domains.documents(_with_others(paths), 6)), True))
                    )
            limits = [*hints.limits.get(own, []), *([] if copies else hints.literals.get(own, []))]
            for root in self.lift(step, [own], self.roots) if limits else []:
                if self.cell(root).family in domains.NUMBERS and not is_id(root[1]):
                    above_one = (v for v in near(root, limits, 3) if v and float(v) > 1)
                    found.append((own, root, Choice(tuple(above_one), False)))
        for own in _compared_with_clock(step):
            for root in self.lift(step, [own], self.copies):
                if self.cell(root).family in ("date", "timestamp"):
                    found.append((own, root, Choice(near(root, [domains.NOW], 3), False)))
        yield from (each for each in found if each[2].values)
        for own, other in _cut_from_text(step):
            ids = [root for root in self.lift(step, [other], self.copies) if is_id(root[1])]
            for root in self.lift(step, [own], self.copies) if ids else []:
                if self.cell(root).family == "string":
                    yield own, root, Choice((), True, ids[0])
        for group in hints.meeting:
            pairs = [(own, root) for own in group for root in self.lift(step, [own], self.copies)]
            fixed = self._constants(step, group)
            for _, root in pairs if len(fixed) == 1 else []:
                if self.cell(root).family == "string" and not is_id(root[1]):
                    [self.fixed[root]] = fixed
            has_number = any(self.cell(root).family in domains.NUMBERS for _, root in pairs)
            mixed = [
                (own, root)
                for own, root in pairs
                if self.cell(root).family == "string" and not is_id(root[1])
                if root in self.compared or has_number
            ]
            plain = [root for own, root in pairs if (own, root) not in mixed]
            self.meeting.append(plain or [root for _, root in mixed])
            for own, root in mixed if plain else []:
                yield own, root, Choice((), True, plain[0])

    def _inherited_kinds(self, step: StoryStep) -> dict[str, list[Kind]]:
        """By invented relation: the kinds of row that get through to this model."""
        found: dict[str, list[Kind]] = defaultdict(list)
        for slot, key in step.parents.items():
            parent = self.carried.get(key)
            above = self.kinds(parent) if parent else {key: [Kind()]}
            for table, kinds in above.items():
                own = self._kinds[step][slot].get(table, {})
                narrowed = [_narrowed(kind, own) for kind in kinds]
                for kind in narrowed + (kinds if kinds[1:] else []):
                    if kind not in found[table]:
                        found[table].append(kind)
        return {table: kinds[:MOST_KINDS] for table, kinds in found.items()}

    def _lift_links(self) -> None:
        nodes = [each.nodes[0] for each in self.invented.values()]
        for node in [*nodes, *(step.bound.node for step in self.carried.values())]:
            for link in self._steps.reader.links(node, {}):
                for own, theirs in zip(link.columns, link.parent_columns, strict=True):
                    children = self.copies(node_key(node), own)
                    self.meeting.append([*children, *self.copies(node_key(link.parent), theirs)])
                    self.linked.update(children)


def read_by(step: StoryStep) -> set[Root]:
    """The columns of its inputs that a test of a model may need."""
    found = set(step.hints.used)
    for slot, source in step.inputs.items():
        passed = [root for root in step.hints.shown if root[0] == slot and root not in found]
        found.update(passed[:PASSED_ON], [root for root in passed if is_id(root[1])][:1])
        found.update((slot, name) for key in source.facts.keys[:1] for name in key)
    return {(s, name) for s, name in found if s in step.inputs and name in step.inputs[s].cells}


def _cut_from_text(step: StoryStep) -> Iterator[tuple[Root, Root]]:
    """A column whose parts are joined to another, as those of a list of ids are, and that one."""
    origins = step.bound.origins
    for test in step.bound.query.find_all(exp.EQ):
        for part, whole in ((test.left, test.right), (test.right, test.left)):
            if not origins.copies(part) and len(roots := origins.roots(part)) == 1:
                yield from ((roots[0], other) for other in origins.copies(whole))


def _compared_with_clock(step: StoryStep) -> list[Root]:
    found = set[Root]()
    for test in step.bound.query.find_all(exp.Predicate):
        sides = list(test.iter_expressions())
        if any(not side.find(exp.Column) and any(map(is_clock, side.walk())) for side in sides):
            found.update(root for side in sides for root in step.bound.origins.copies(side))
    return sorted(found)


def _with_others(paths: dict[tuple[str, ...], list[str]]) -> dict[tuple[str, ...], list[str]]:
    """A flag in JSON that the SQL compares with true is false too."""
    flags = ["true", "false"]
    return {
        path: flags if known and {*known} <= {*flags} else known for path, known in paths.items()
    }


def _narrowed(kind: Kind, own: Kind) -> Kind:
    """What a model looks for counts, as far as its parents let such a row through."""
    found = dict(kind)
    for name, choice in own.items():
        old = kind.get(name)
        if old and old.is_needed and not choice.is_needed:
            shared = tuple(value for value in choice.values if value in old.values)
            choice = old._replace(values=old.values + shared)
        found[name] = choice
    return found
