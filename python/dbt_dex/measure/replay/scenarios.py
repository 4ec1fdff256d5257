"""The ways in which rows can arrive. Each is a list of what the parents hold at each run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from dbt_dex.measure.replay.row_changes import Change, Changes
from dbt_dex.measure.replay.feed import Feed, Step
from dbt_dex.measure.replay.streams import Paces
from dbt_dex.sql.spans import SPAN
from dbt_dex.core import settings
from dbt_dex.core.records import Severity
from dbt_dex.core.settings import Meta
from dbt_dex.project.manifest import Node

LATE_BY = Meta(settings.LATE_BY.name, SPAN, settings.LATE_BY.help)
DAYS_LATER = 400
"""How long after its last row a model is run again: far enough for any age to change."""
Item = TypeVar("Item")


@dataclass(frozen=True)
class Scenario:
    """The runs of a model that are compared with one full build."""

    name: str
    severity: Severity
    steps: Sequence[Step]
    """None where it does not apply."""
    about: str
    """What happens, or else why it does not apply."""
    fix: str | None = None


def scenarios(node: Node, feed: Feed, has_ages: bool) -> Iterator[Scenario]:
    """Where several have one name, the first that differs stands for it.

    `has_ages` says that a column is computed from the clock and from a parent.
    """
    whole, paces = Step(feed.ticks[-1].rank), Paces(feed)
    yield Scenario("rerun", "error", [whole, whole], "it runs again with no new rows")
    yield from _in_order(feed, whole, paces.all_begun)

    if late := _late_rank(node, feed):
        held = f"not (dex_place = 1 and dex_rank between {late} and {whole.rank - 1})"
        steps = [Step(whole.rank, held), whole]
        if LATE_BY.of(node.raw):
            yield Scenario("late_row", "warn", steps, "a row arrives late, within `late_by`")
        else:
            yield Scenario("late_row", "info", steps, "a row arrives late")
    else:
        yield Scenario("late_row", "info", [], "no row is within the time that one may be late")

    lags = sorted(paces.lags(late), key=lambda lag: not lag.is_shown)
    for lag in lags:
        yield Scenario("uneven_pace", _severity(lag.is_shown), [lag.step, whole], lag.about)
    if not lags:
        yield Scenario("uneven_pace", "info", [], "its rows arrive as one stream")

    since = (late or whole.rank) if feed.arrival.lookback else feed.ticks[0].rank
    changes = Changes(feed, since)
    yield from _changed(node, "updated_row", list(changes.updates()), whole)
    yield from _changed(node, "deleted_row", list(changes.deletes()), whole)

    if has_ages and feed.is_timed and not feed.arrival.is_frequent:
        steps = [replace(whole, days_later=0), replace(whole, days_later=DAYS_LATER)]
        yield Scenario("time_passes", "warn", steps, "time passes and no row arrives")
    else:
        yield Scenario("time_passes", "info", [], "no column is computed from the clock")
    yield Scenario("empty_start", "info", [Step(0, "1 = 0"), whole], "the first run finds no rows")


def _in_order(feed: Feed, whole: Step, all_begun: int) -> Iterator[Scenario]:
    """`in_order` and `split_tie`. Cuts come after `all_begun`, the first row of each stream."""
    arrival = feed.arrival
    ticks = [tick for tick in feed.ticks if tick.rank >= all_begun]
    ends = list({tick.period: tick.rank for tick in ticks}.values())[:-1]
    recent = [t for t in ticks if not arrival.is_frequent or t.period == ticks[-1].period]
    between = {*ends, whole.rank}
    inside = _spread([tick.rank for tick in recent if tick.rank not in between], 2)
    # The last cut leaves a small batch, as a daily run has.
    cuts = ends[-3:] if arrival.is_frequent else sorted({*_spread(ends, 2), *ends[-1:]})
    if cuts:
        steps = [*map(_up_to, cuts), whole]
        yield Scenario("in_order", "error", steps, "rows arrive in order, in batches")
    if inside and arrival.cuts_periods:
        about = f"the rows of one {arrival.period} arrive in order, in two batches"
        yield Scenario("in_order", "error", [*map(_up_to, inside), whole], about)
        inside = []
    elif not cuts:
        yield Scenario("in_order", "error", [], "all rows have one cursor or lie in one period")

    tied = [tick for tick in recent if tick.most > 1 and tick.rank > all_begun]
    ties = [
        Step(t.rank, f"(dex_rank < {t.rank} or dex_rank = {t.rank} and dex_place <= {t.most // 2})")
        for t in _spread(tied, 2)
    ]
    if steps := [*ties, *map(_up_to, inside)]:
        what = f"one {arrival.period}" if inside else "one key" if arrival.is_key else "one cursor"
        steps = [*sorted(steps, key=lambda step: step.rank), whole]
        yield Scenario("split_tie", "warn", steps, f"a run falls between rows of {what}")
    else:
        yield Scenario("split_tie", "warn", [], "no two rows share a cursor")


def _up_to(rank: int) -> Step:
    return Step(rank, f"dex_rank <= {rank}")


def _severity(is_shown: bool) -> Severity:
    return "warn" if is_shown else "info"


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    places = {len(items) * (n + 1) // (count + 1) for n in range(count)}
    return [items[place] for place in sorted(places) if items]


def _late_rank(node: Node, feed: Feed) -> int | None:
    stated = LATE_BY.of(node.raw)
    if span := stated or feed.arrival.lookback:
        return feed.first_within(span, inclusive=bool(stated))
    return feed.ticks[-3:][0].rank if len(feed.ticks) > 1 else None


def _changed(node: Node, name: str, changes: list[Change], whole: Step) -> Iterator[Scenario]:
    """The changes that the project shows come first."""
    # Such a model may be meant to outlive its parents' rows. Of a microbatch, dbt advises it.
    keeps_rows = node.config.get("full_refresh") is False and (
        node.config.get("incremental_strategy") != "microbatch"
    )
    for change in sorted(changes, key=lambda change: not change.is_shown):
        steps = [whole, replace(whole, parents={change.slot: change.select})]
        severity = _severity(change.is_shown and not keeps_rows)
        yield Scenario(name, severity, steps, change.about, change.fix)
    if not changes:
        yield Scenario(name, "info", [], "it reads no column that could change")
