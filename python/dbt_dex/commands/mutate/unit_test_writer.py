"""The unit tests for one rendering of a model: from stories to tests that dbt has passed."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from random import Random

from dbt_dex.commands.mutate.known_faults import KnownFaults
from dbt_dex.commands.mutate.model import ModelUnderTest
from dbt_dex.mutation.behaviours import Behaviour, behaviour_of, controls, item_of
from dbt_dex.mutation.mutant import Mutant
from dbt_dex.mutation.naming import failure, test_name
from dbt_dex.mutation.reads import Reads
from dbt_dex.mutation.variant import Defect
from dbt_dex.mutation.wording import Sentence
from dbt_dex.sql.edits import as_constant
from dbt_dex.witness import domains
from dbt_dex.witness.cases import Case, CaseMaker
from dbt_dex.witness.column_lists import column_lists
from dbt_dex.witness.comparer import Alternative, Ask, VariantComparer
from dbt_dex.witness.differences import DifferenceSearch
from dbt_dex.witness.embedded import embedded
from dbt_dex.witness.engine import WarehouseEngine
from dbt_dex.witness.runner import FixtureRunner, Output
from dbt_dex.witness.shown import ColumnChooser, effect, is_hash, is_odd, oddness
from dbt_dex.witness.stories.steps import Steps
from dbt_dex.witness.unit_tests import UnitTest, definition

SHUFFLES = 6
FEW_SIBLINGS = 4
"""With no more defects in a column, its test should show them all."""


@dataclass(eq=False)
class DraftTest:
    """A case whose rows the user's engine has computed, and what it would kill."""

    writer: "UnitTestWriter"
    case: Case
    expected: Output
    kills: set[Mutant]

    @property
    def is_plain(self) -> bool:
        """Whether its rows are likely, and it expects the very values that it is about."""
        return self.oddness < 3 and (
            self.behaviour.is_about_rows or self.writer.is_direct(self.case)
        )

    @property
    def behaviour(self) -> Behaviour:
        return self.writer.behaviours[self.case.members[0]]

    def spelled(self, columns: Collection[str]) -> list[str]:
        """As the user's engine has them."""
        wanted = {name.lower() for name in columns}
        return [name for name in self.expected.names if name.lower() in wanted]

    @cached_property
    def _telling_values(self) -> list[object]:
        return [each for row in self.expected.bag(self.spelled(self.case.showing)) for each in row]

    @cached_property
    def oddness(self) -> int:
        """What a reader would stumble over, in its rows and in what it expects."""
        values = self._telling_values
        is_empty = bool(values) and not any(values)
        return sum(map(is_odd, map(str, values))) + is_empty + oddness(self.case.fixture)

    @property
    def pins_a_hash(self) -> bool:
        """Nobody can check such a value by eye."""
        return any(map(is_hash, self._telling_values))


class UnitTestWriter:
    """Searches for the given mutants, which are all of a full refresh or all of a later run."""

    def __init__(
        self, steps: Steps, faults: KnownFaults, model: ModelUnderTest, mutants: list[Mutant]
    ) -> None:
        """Raises NotUnderstood or CompileError."""
        knowledge, node, incremental = steps.knowledge, model.node, mutants[0].incremental
        self.model, self._faults, reading = model, faults, knowledge.reading
        bound = knowledge.bound(node, incremental) if incremental else knowledge.bound(node)
        step = steps.of(bound)
        bound.stop_clock(domains.NOW)
        slotted = model.slotted(bound)
        self._planted: dict[Alternative, tuple[Mutant, Defect]] = {
            Alternative(defect.edits): (mutant, defect)
            for mutant in model.mutants
            if mutant.incremental == incremental and "equivalent_because" not in mutant.record
            if mutant.record["status"] in ("killed", "survived")
            if (defect := slotted.counterpart(mutant.defect, mutant.variant))
        }
        self._barred = [o for o, (mutant, _) in self._planted.items() if faults.bars(node, mutant)]
        free = {o: d for o, (mutant, d) in self._planted.items() if not faults.under(node, mutant)}
        wanted = {o: behaviour_of(d) for o, d in free.items() if self._planted[o][0] in mutants}
        self.mutants = [self._planted[other][0] for other in wanted]
        self._controls, self._closed = _controls(free, wanted)
        everyone = [*self._planted, *(c for each in self._controls.values() for c in each)]
        groups: dict[Behaviour, dict[Alternative, None]] = {}
        for other, behaviour in wanted.items():
            groups.setdefault(behaviour, {}).update(dict.fromkeys([other, *self._controls[other]]))
        engine = WarehouseEngine(reading.warehouse, reading.sql)
        self.runner = FixtureRunner(engine, bound, step.inputs)
        self._searcher = embedded(self.runner, bound.runnable(bound.text), is_lenient=True)
        self._comparer = VariantComparer(self._searcher, slotted, everyone)
        self._confirmer = VariantComparer(self.runner, slotted, everyone)
        types = knowledge.built.get(node.id, {}).items()
        self._comparer.floats |= {name for name, kind in types if reading.family(kind) == "float"}
        self._confirmer.floats = self._comparer.floats
        self._reads, self.behaviours = Reads(bound), wanted
        self._grain = next(iter(knowledge.of(node).presumed.keys), [])
        self._macros = column_lists(knowledge.compiler, node, bound.dialect)
        self.search = DifferenceSearch(
            step,
            self._reads,
            self._comparer,
            list(wanted),
            [list(each) for each in groups.values()],
        )

    @property
    def told(self) -> set[Mutant]:
        """The mutants that some story tells from the model."""
        return {self._planted[other][0] for other, hits in self.search.hits.items() if hits}

    def candidates(self) -> Iterator[list[DraftTest]]:
        """In waves, the likely best first."""
        chooser = ColumnChooser(self._reads, self._grain)
        maker = CaseMaker(
            self.search, self._searcher, self._comparer, chooser, self.behaviours, self._controls
        )
        for cases in maker.waves(self._barred, self._is_sound):
            found = (
                (case, self.runner.alone(self._comparer.stable.model, case.fixture))
                for case in cases
            )
            yield [
                DraftTest(self, case, rows, {self._planted[other][0] for other in case.told})
                for case, rows in found
                if rows and rows.rows
            ]

    def is_direct(self, case: Case) -> bool:
        nodes = (edit.node for other in case.members for edit in other.edits)
        shown = {name for node in nodes for name in self._reads.shows(node)}
        return not shown.isdisjoint(map(str.lower, case.showing))

    def _is_sound(self, cases: list[Case]) -> list[bool]:
        """Whether each gives the same in any order of rows, and shows no bug that is reported."""
        rng, size = Random(0), SHUFFLES if self._searcher.is_wide else 1
        orders = [
            {
                slot: rng.sample(rows, len(rows)) if n else rows
                for slot, rows in case.fixture.items()
            }
            for case in cases
            for n in range(size)
        ]
        found = self._comparer.stable.of(orders, strict=True)

        def is_sound(case: Case, place: int) -> bool:
            first, *others = runs = found[place : place + size]
            if not first or not all(each and {*case.columns} <= {*each.columns} for each in runs):
                return False
            exact = first.rows.records(case.columns)  # dbt compares a float's every digit
            varies = any(each and each.rows.records(case.columns) != exact for each in others)
            return not varies and not self._faults.shows(self.model.node, case.fixture)

        return [is_sound(case, size * n) for n, case in enumerate(cases)]

    def confirmed(
        self, candidate: DraftTest, waiting: Collection[Mutant]
    ) -> tuple[set[Mutant], dict[Mutant, Output]]:
        """Which of these give other rows on the user's engine, and the rows of one to quote."""
        case, planted = candidate.case, self._planted
        columns = tuple(candidate.spelled(case.columns))
        others = [o for o, (mutant, _) in planted.items() if o in case.told and mutant in waiting]
        # The clearest to quote has a diff, and is not an inverted filter, which any row shows.
        members = [(planted[other][0], other) for other in case.members]
        members.sort(
            key=lambda m: (m[0].record["operator"] == "predicate_negated", not m[0].record["diff"])
        )
        mutant, other = members[0]
        rows = self.runner.alone(self._comparer.sql(other), case.fixture)
        if not (rows and candidate.expected.differs(rows, columns)):
            return set(), {}
        told = {other} & {*others}
        if others := [each for each in others if each is not other]:
            [answer] = self._confirmer.ask([Ask(case.fixture, others, columns)], is_stable=True)
            told |= answer.told if answer else set()
        return {planted[each][0] for each in told}, {mutant: rows}

    def test(
        self, candidate: DraftTest, edited: dict[Mutant, Output], taken: Collection[str], lean: bool
    ) -> UnitTest:
        """With nothing `edited`, a draft that has the length of the test."""
        case, rows = candidate.case, candidate.expected
        columns = candidate.spelled(case.columns)
        members = [self._planted[other] for other in case.members]
        own = list(edited)
        kind, shown = candidate.behaviour.kind, rows.records(columns)
        showing = candidate.spelled(case.showing)
        if own and candidate.behaviour.is_about_rows:
            showing = showing if len(edited[own[0]].rows) == len(rows.rows) else []
        beside = [self._planted[each] for each in case.controls if each in self._planted]
        varying = _varying(shown).union(*map(_varying, case.fixture.values()))
        closed = self._closed & {*self._controls[case.members[0]]}
        defects = [self._shown_copy(defect, showing) for _, defect in members + beside]
        is_one_sided = bool(closed - {*case.controls})
        words = Sentence(self._reads, kind, defects, showing, shown, varying, is_one_sided)
        sentence = str(words)
        about = f"{sentence[0].upper()}{sentence[1:]}.\n"
        if own:
            outcome = effect(rows, edited[own[0]], columns, showing)
            about += f"If {failure(own[0], self.model.source)}, {outcome}."
        if self._macros:
            about += "\nThe macro is overridden because it finds no columns in a unit test."
        words.is_brief = True
        name = next(each for each in self._names(str(words), sentence) if each not in taken)
        return definition(self.runner, name, about + "\n", case.fixture, shown, lean, self._macros)

    def _shown_copy(self, defect: Defect, showing: list[str]) -> Defect:
        """Of the places that a loop puts it in, the one that the test is about."""
        names, copies = {name.lower() for name in showing}, (defect, *defect.copies)
        return next((c for c in copies if names.intersection(self._reads.shows(c.node))), defect)

    def _names(self, brief: str, whole: str) -> Iterator[str]:
        may_be_long = self.runner.bound.dialect != "postgres"
        names = [test_name(self.model.node.name, each, may_be_long) for each in (brief, whole)]
        yield from names[: 1 if "more columns" in whole or len(whole) > 100 else 2]
        yield from (f"{names[0]}_{n}" for n in count(2))


def _varying(rows: Sequence[Mapping[str, object]]) -> set[str]:
    names = {name for row in rows for name in row}
    return {name.lower() for name in names if len({row.get(name) for row in rows}) > 1}


def _controls(
    defects: dict[Alternative, Defect], wanted: dict[Alternative, Behaviour]
) -> tuple[dict[Alternative, list[Alternative]], set[Alternative]]:
    """For each: its conditions as constants, and the other defects of its column.

    Also the conditions that are made false, which only a row that passes them can tell.
    """
    made: dict[tuple[int, bool], Alternative] = {}
    beside: dict[tuple[int, Behaviour], list[Alternative]] = defaultdict(list)
    for other, defect in defects.items():
        beside[id(item_of(defect.node)), behaviour_of(defect)].append(other)
    found = {}
    for other, behaviour in wanted.items():
        found[other] = [
            made.setdefault((id(node), holds), Alternative([as_constant(node, holds)]))
            for node, holds in controls(defects[other])
        ]
        siblings = beside[id(item_of(other.node)), behaviour]
        found[other] += siblings if len(siblings) <= FEW_SIBLINGS else []
    return found, {each for (_, holds), each in made.items() if not holds}
