"""The ways in which rows can arrive. Each is a list of what the parents hold at each run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from dbt_dex.commands.replay.feed import Feed
from dbt_dex.commands.replay.spans import SPAN
from dbt_dex.core.records import Severity
from dbt_dex.core.settings import Meta
from dbt_dex.project.manifest import Node

LATE_BY = Meta("late_by", SPAN, "For `replay`: how late a row may arrive, such as `3 days`.")
Item = TypeVar("Item")


@dataclass(frozen=True)
class Step:
    rank: int
    """The latest that has arrived."""
    where: str = "1 = 1"
    updates: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Scenario:
    name: str
    severity: Severity
    steps: Sequence[Step]
    """None where it does not apply."""
    about: str
    """What happens, or else why it does not apply."""


def scenarios(node: Node, feed: Feed) -> Iterator[Scenario]:
    """Where several have one name, the first that differs stands for it."""
    ticks, arrival = feed.ticks, feed.arrival
    whole = Step(ticks[-1].rank)
    yield Scenario("rerun", "error", [whole, whole], "it runs again with no new rows")

    ends = list({tick.period: tick.rank for tick in ticks}.values())[:-1]
    # The last cut leaves a small batch, as a daily run has.
    cuts = ends[-3:] if arrival.is_frequent else sorted({*_spread(ends, 2), *ends[-1:]})
    if steps := [Step(rank, f"dex_rank <= {rank}") for rank in cuts]:
        yield Scenario("in_order", "error", [*steps, whole], "rows arrive in order, in batches")
    else:
        yield Scenario("in_order", "error", [], "all rows have one cursor or lie in one period")

    recent = [t for t in ticks if not arrival.is_frequent or t.period == ticks[-1].period]
    ties = [
        Step(t.rank, f"(dex_rank < {t.rank} or dex_rank = {t.rank} and dex_place <= {t.most // 2})")
        for t in _spread([tick for tick in recent if tick.most > 1], 2)
    ]
    inside = _spread([t.rank for t in recent if t.rank not in {*ends, whole.rank}], 2)
    if steps := [*ties, *(Step(rank, f"dex_rank <= {rank}") for rank in inside)]:
        what = f"one {arrival.period}" if inside else "one key" if arrival.is_key else "one cursor"
        steps = [*sorted(steps, key=lambda step: step.rank), whole]
        yield Scenario("split_tie", "warn", steps, f"a run falls between rows of {what}")
    else:
        yield Scenario("split_tie", "warn", [], "no two rows share a cursor")

    late = _late_rank(node, feed)
    if late:
        held = f"not (dex_place = 1 and dex_rank between {late} and {whole.rank - 1})"
        level: Severity = "warn" if LATE_BY.of(node.raw) else "info"
        about = "a row arrives late" + ", within `late_by`" * (level == "warn")
        yield Scenario("late_row", level, [Step(whole.rank, held), whole], about)
    else:
        yield Scenario("late_row", "info", [], "no row is within the time that one may be late")

    yield from _updates(node, feed, (late or whole.rank) if arrival.lookback else ticks[0].rank)
    yield Scenario("empty_start", "info", [Step(0, "1 = 0"), whole], "the first run finds no rows")


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    places = {len(items) * (n + 1) // (count + 1) for n in range(count)}
    return [items[place] for place in sorted(places) if items]


def _late_rank(node: Node, feed: Feed) -> int | None:
    stated = LATE_BY.of(node.raw)
    if span := stated or feed.arrival.lookback:
        return feed.first_within(span, inclusive=bool(stated))
    return feed.ticks[-3:][0].rank if len(feed.ticks) > 1 else None


def _updates(node: Node, feed: Feed, since: int) -> Iterator[Scenario]:
    if not node.config.get("unique_key"):
        yield Scenario("updated_row", "info", [], "it has no `unique_key`")
        return
    last, parents = feed.ticks[-1].rank, feed.updatable()
    fed = f"dex_place = 1 and dex_rank between {since} and {since + 2}"
    rows = {slot: fed if slot in feed.arrival.values else "1 = 1" for slot in parents}

    def steps(*slots: str) -> list[Step]:
        return [Step(last), Step(last, updates={slot: rows[slot] for slot in slots})]

    for slot, ignored in parents.items():
        if ignored:
            name = feed.reader.full.parents[slot][0].name
            about = f"a row of {name} is updated, whose `{ignored}` it ignores"
            yield Scenario("updated_row", "warn", steps(slot), about)
    if others := [slot for slot, ignored in parents.items() if not ignored]:
        yield Scenario("updated_row", "info", steps(*others), "a parent's row changes")
    elif not parents:
        yield Scenario("updated_row", "info", [], "it shows no column that could change")
