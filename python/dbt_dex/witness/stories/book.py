"""The stories of one plot. What gave rows for a model is the start of its children's stories."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from random import Random

from dbt_dex.semantics.column_origins import Root
from dbt_dex.witness.inputs import Fixture, Row
from dbt_dex.witness.stories.plot import Plot, read_by
from dbt_dex.witness.stories.steps import Steps, Story, StoryStep
from dbt_dex.witness.stories.teller import Tables, Teller

REMEMBERED = 60
"""Stories for each relation."""


class StoryBook:
    """Proposes stories for a model, and gives each as a fixture once it has been carried."""

    def __init__(self, steps: Steps, plot: Plot, words: Mapping[str, list[str]]) -> None:
        self.plot, self._teller = plot, Teller(plot, steps.knowledge.reading.names, words)
        self._reaching: dict[str, list[Story]] = defaultdict(list)
        self._above: dict[StoryStep, tuple[list[str], list[StoryStep]]] = {}

    def above(self, step: StoryStep) -> tuple[list[str], list[StoryStep]]:
        if step not in self._above:
            self._above[step] = self.plot.above(step)
        return self._above[step]

    def fresh(self, rng: Random, target: StoryStep) -> Story:
        """New, or made of the tables that gave rows for the model's parents."""
        given, kinds = Tables(), self.plot.kinds(target)
        parents = [self.plot.carried.get(key) for key in target.parents.values()]
        above = [each for each in parents if each and rng.random() < 0.8]
        for step in rng.sample(above, len(above)):
            while not self._reaching[step.key] and (nearer := self.carried_parents(step)):
                step = rng.choice(nearer)
            if known := self._reaching[step.key]:
                for key, rows in self._tables(step, rng.choice(known)).items():
                    if key not in given or len(kinds[key]) > 1:
                        given[key] = given.get(key, []) + rows
        # A table that a parent merely passes on gets the rows that this model looks for.
        inherited = {k: v for each in above for k, v in self.plot.kinds(each).items()}
        kept = {k: rows for k, rows in given.items() if inherited[k] == kinds[k] or kinds[k][1:]}
        return dict(self._teller.tables(rng, kinds, kept))

    def carried_parents(self, step: StoryStep) -> list[StoryStep]:
        return [self.plot.carried[k] for k in step.parents.values() if k in self.plot.carried]

    def _tables(self, step: StoryStep, story: Story) -> Tables:
        return {key: story[key] or [] for key in self.above(step)[0]}

    def varied(self, rng: Random, target: StoryStep, story: Story, aim: Iterable[Root]) -> Story:
        """`aim` are columns of the model's inputs. What a change does not reach stays carried."""
        roots = self.plot.lift(target, aim, self.plot.roots)
        tables = self._tables(target, story)
        found: Story = dict(self._teller.varied(rng, self.plot.kinds(target), tables, roots))
        for step in self.above(target)[1]:
            if all(key in found and found[key] is story[key] for key in step.parents.values()):
                found[step.key] = story[step.key]
        return found

    def remember(self, target: StoryStep, story: Story) -> None:
        for step in (each for each in self.above(target)[1] if story[each.key]):
            known = self._reaching[step.key]
            known[:] = [*known[1 - REMEMBERED :], story]

    def fixtures(
        self, rng: Random, target: StoryStep, stories: list[Story]
    ) -> list[Fixture | None]:
        """Only the columns that a test may need. `this` holds a part of the model's own rows."""
        read = read_by(target)
        columns = {
            slot: [
                c for c, cell in each.cells.items() if (slot, c) in read and cell.family != "hidden"
            ]
            for slot, each in target.inputs.items()
        }

        def shown(slot: str, rows: list[Row]) -> list[Row]:
            if target.parents[slot] == target.key:
                rows = rows[: rng.randint(0, len(rows))]
            return [{name: row[name] for name in columns[slot] if name in row} for row in rows]

        given = map(target.given, stories)
        return [each and {slot: shown(slot, rows) for slot, rows in each.items()} for each in given]

    def totals(self, target: StoryStep) -> list[tuple[str, str]]:
        """The pairs of inputs of which the first holds totals of the second's rows."""
        plot, read = self.plot, sorted(read_by(target))
        summed = {(s, c): plot.summed(target.parents[s], c) for s, c in read}
        return sorted(
            {
                (whole, part)
                for (whole, _), roots in summed.items()
                for part, name in (read if roots else [])
                if part != whole and not summed[part, name]
                if roots.intersection(plot.namesakes(target.parents[part], name))
            }
        )
