"""Show a fault that already has a witness on rows that the model's parents really produce.

Rows that are invented for a parent may hold a `first_at` after its `last_at`, or a total that is
not the sum of another parent's rows. Those of a story cannot. A story is shrunk where it starts
and carried down again, so that this stays true. Only columns are then cut from the parents.
"""

from collections.abc import Callable, Collection
from copy import copy
from dataclasses import replace
from random import Random

from dbt_dex.core.errors import CompileError, QueryError
from dbt_dex.semantics.column_origins import Root
from dbt_dex.semantics.terms import is_draw
from dbt_dex.sql.parse import NotUnderstood
from dbt_dex.witness.inputs import Fixture, InputReader, is_valid, orphans
from dbt_dex.witness.shrink import fewer_rows, shrinking, size, smallest
from dbt_dex.witness.stories.book import StoryBook
from dbt_dex.witness.stories.plot import Plot
from dbt_dex.witness.stories.steps import Steps, Story, StoryStep

STORIES = 60
"""In each of two rounds: new ones, and then variations of those."""
DEPTH, MOST_MODELS = 3, 20
"""How far up a story starts, and how many models carry it. A longer one seldom gets through."""
FURTHER_ROWS = 3
"""With more than so many beyond the first witness, that one is easier to follow."""
Showing = Callable[[list[Fixture]], list[Fixture]]
"""Gives those that show the fault and pass the parents' tests, the clearest first."""


def retold(
    reader: InputReader,
    model: StoryStep,
    witness: Fixture,
    kept: Collection[Root],
    showing: Showing,
) -> Fixture | None:
    """None if no parent is carried, or no story shows it. The warehouse has yet to confirm it."""
    held = {(slot, name) for slot, rows in witness.items() for row in rows for name in row}
    nulls = {(s, name) for s, name in kept for row in witness.get(s, ()) if name not in row}
    hints = copy(model.hints)
    hints.null_tested = hints.null_tested | nulls
    hints.used = hints.used.union(held, kept)
    for slot, source in model.inputs.items():
        hints.used.update((slot, name) for name in source.identifying)
    target = replace(model, hints=hints, is_portable=False)
    steps = Steps(reader, is_portable=False)
    try:
        with reader.lock:
            plot = Plot(steps, [target], _depth(reader, target))
            above = plot.carried.values()
            if not above or any(is_draw(n) for step in above for n in step.bound.query.walk()):
                return None  # a parent's random values would be others in each run
            book = StoryBook(steps, plot, reader.words)
            relations = plot.invented | {step.key: steps.tested(step) for step in above}
            keys = {node.id: key for key, each in relations.items() for node in each.nodes}
            for key, each in relations.items():
                relations[key] = replace(each, links=list(reader.links(each.nodes[0], keys)))
    except (NotUnderstood, CompileError, QueryError):
        return None

    def given(stories: list[Story]) -> list[Fixture | None]:
        steps.carry_here(stories, above)
        whole = ({key: rows or [] for key, rows in story.items()} for story in stories)
        return [
            None if not each or any(orphans(relations, tables)) else each
            for tables, each in zip(whole, book.fixtures(Random(0), target, stories), strict=True)
        ]

    def shown(fixtures: list[Fixture | None]) -> list[int]:
        places = {id(each): place for place, each in enumerate(fixtures)}
        valid = [each for each in fixtures if each and is_valid(target.inputs, each)]
        return [places[id(each)] for each in showing(valid)] if valid else []

    rng = Random(model.bound.node.id)
    stories = [book.fresh(rng, target) for _ in range(STORIES)]
    if not (hits := shown(fixtures := given(stories))):
        whole = [story for story, each in zip(stories, fixtures, strict=True) if each] or stories
        stories = [book.varied(rng, target, rng.choice(whole), sorted(kept)) for _ in stories]
        if not (hits := shown(given(stories))):
            return None
    start = {key: stories[hits[0]][key] or [] for key in plot.invented}
    cuts = fewer_rows(start, lambda _: True, wide=True)
    start = smallest(cuts, lambda offers: shown(given([Story(each) for each in offers])))
    [small] = given([Story(start)])
    if not small or (count := size(small)[0]) > size(witness)[0] + FURTHER_ROWS:
        return None
    cuts = shrinking(small, target.inputs, held.union(kept), wide=True)
    return smallest(
        cuts, lambda offers: shown([f if size(f)[0] == count else None for f in offers])
    )


def _depth(reader: InputReader, target: StoryStep) -> int:
    nodes = [each.nodes[0] for each in target.inputs.values()]
    for depth in range(DEPTH):
        if len({node.id for node in nodes if node.kind == "model"}) > MOST_MODELS:
            return depth
        nodes += [parent for node in nodes for parent in reader.knowledge.parents(node)]
    return DEPTH
