"""Choose a model's best few unit tests, and have the warehouse and dbt confirm them."""

from dataclasses import dataclass

from dbt_dex.commands.mutate.model import ModelUnderTest
from dbt_dex.commands.mutate.unit_test_writer import DraftTest, UnitTestWriter
from dbt_dex.core.lab import Lab
from dbt_dex.mutation.mutant import Mutant
from dbt_dex.witness.files import as_yaml
from dbt_dex.witness.unit_tests import UnitTest

LINES_PER_LINE = 2
"""Of YAML for each of the model. More would not be read."""
ALWAYS = 3
"""So many tests are written for the shortest model too."""
ENOUGH = 0.9
"""Once this share of a model's mutants is killed, a test must be plain or kill several."""
HELD_BACK = "its test is not among the model's best few; `all_tests` writes it"
_UNTOLD = "no story told it from the model; it may be equivalent on rows that its parents can give"
_NO_ROWS = "no story gave a short result that stays the same from run to run"
_NO_CASE = "no few rows show it without a tie or a reported bug"
_UNCONFIRMED = "dbt did not confirm the test that was found"


@dataclass
class BestTests:
    """Records on each mutant the test that kills it, or why there is none."""

    lab: Lab
    model: ModelUnderTest
    writers: list[UnitTestWriter]
    read_below: set[str]
    """The words in the SQL of its children."""
    taken: set[str]
    """The names of its unit tests."""
    asks_catalog: bool

    def chosen(self, earlier: list[UnitTest] | None) -> dict[str, UnitTest]:
        """`earlier` are the tests in its file, which take room too. None means no limit."""
        room = LINES_PER_LINE * len(self.model.source.splitlines()) - sum(
            map(_lines, earlier or [])
        )
        lengths, is_whole = self._candidates(None if earlier is None else room)
        waiting = {mutant for writer in self.writers for mutant in writer.told}
        self._explain(waiting, lengths, is_whole)
        tests: dict[str, UnitTest] = {}
        left = {each for each in self.model.survivors if "suggested_data_test" not in each.record}

        def worth(candidate: DraftTest) -> float:
            is_read = any(name.lower() in self.read_below for name in candidate.case.showing)
            weight = 6 if is_read or (self.read_below and not candidate.case.showing) else 5
            kills = len(candidate.kills & waiting)
            gain = (kills + len(candidate.case.controls) / 2) * weight if kills else 0
            return gain / (
                lengths[candidate] + (20 if candidate.is_plain else 40) + 4 * candidate.oddness
            )

        while best := max(filter(worth, lengths), key=worth, default=None):
            length = lengths.pop(best)
            is_over = length > room and len(tests) + len(earlier or []) >= ALWAYS
            is_enough = len(left) <= (1 - ENOUGH) * len(self.model.mutants)
            is_minor = is_enough and not best.is_plain and len(best.kills & waiting) < 3
            if earlier is not None and (is_over or is_minor or best.pins_a_hash):
                continue
            if found := self._confirmed(best, waiting, tests):
                test, kills = found
                tests[test["name"]], room = test, room - length
                for mutant in kills:
                    mutant.record["suggested_test"] = test["name"]
                    mutant.record.pop("not_killed_because", None)
                waiting, left = waiting - kills, left - kills
        return tests

    def _candidates(self, room: int | None) -> tuple[dict[DraftTest, int], bool]:
        """Each with its lines, and whether they are all. It stops once there is ample choice."""
        lengths: dict[DraftTest, int] = {}
        is_whole = True
        for writer in self.writers:
            own = list[int]()
            for wave in writer.candidates():
                lengths |= {each: _lines(writer.test(each, {}, (), True)) for each in wave}
                own += {each.behaviour: lengths[each] for each in wave}.values()
                if room is not None and len(own) > ALWAYS and sum(own) > 2 * room:
                    is_whole = False
                    break
        return lengths, is_whole

    def _explain(self, told: set[Mutant], lengths: dict[DraftTest, int], is_whole: bool) -> None:
        covered = {mutant for each in lengths for mutant in each.kills}
        for writer in self.writers:
            for mutant in writer.mutants:
                reason = _UNTOLD if writer.search.had_rows else _NO_ROWS
                if mutant in told:
                    reason = HELD_BACK if mutant in covered or not is_whole else _NO_CASE
                mutant.record["not_killed_because"] = reason

    def _confirmed(
        self, candidate: DraftTest, waiting: set[Mutant], tests: dict[str, UnitTest]
    ) -> tuple[UnitTest, set[Mutant]] | None:
        writer = candidate.writer
        kills, edited = writer.confirmed(candidate, waiting)
        if kills:
            lean, whole = (
                writer.test(candidate, edited, {*self.taken, *tests}, each)
                for each in (True, False)
            )
            for test in [lean] if whole == lean else [lean, whole]:
                if self.lab.passes(self.model.node.id, test):
                    return test, kills
        why = ", as its macros ask the catalog about a parent" if self.asks_catalog else ""
        for mutant in candidate.kills & waiting:
            mutant.record["not_killed_because"] = _UNCONFIRMED + why
        return None


def _lines(test: UnitTest) -> int:
    return as_yaml([test]).count("\n")
