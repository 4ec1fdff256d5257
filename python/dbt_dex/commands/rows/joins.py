"""Put one measured join to the rules: is it a defect, or meant, as its SQL or its data shows?"""

from collections.abc import Callable
from typing import NamedTuple

from dbt_dex.measure.rows.join import MeasuredJoin
from dbt_dex.measure.rows.model import Unproven
from dbt_dex.rules.rows import never_matches, row_fanout, row_loss
from dbt_dex.rules.rows._defect import RowDefect, Verdict
from dbt_dex.semantics.join_intent import RANGE, multiplies_by_design, plainly_meant


class Judgement(NamedTuple):
    """What all the rules say of one join."""

    defects: list[RowDefect]
    note: str | None
    """Why any other change to the rows is taken as meant, or why it is not complete."""
    complete: bool = True


def judge(join: MeasuredJoin, only_population: bool) -> Judgement:
    if meant := plainly_meant(join.site):
        return Judgement([], meant)

    def attempt(rule: Callable[[MeasuredJoin], Verdict]) -> Verdict | Unproven:
        try:
            return rule(join)
        except Unproven as gap:
            return gap

    fanout = attempt(row_fanout.of_driving_side)
    # Of parents joined to their children, an inner join is meant to keep those that have any.
    of_parents = fanout == RANGE and not join.counts.sharing
    of_parents |= fanout in (row_fanout.ONE_TO_MANY, row_fanout.AGGREGATED)
    loss = None if of_parents and not join.site.keeps_unmatched else attempt(row_loss.of_join)
    if not isinstance(fanout, RowDefect):
        fanout = attempt(row_fanout.of_joined_side) or fanout
    defects = [each for each in (loss, fanout) if isinstance(each, RowDefect)]
    gaps = [str(each) for each in (loss, fanout) if isinstance(each, Unproven)]
    reasons = dict.fromkeys(each for each in (loss, fanout) if isinstance(each, str))
    note = "; ".join(gaps[:1] or reasons) or (None if defects else multiplies_by_design(join.site))
    if not (defects or only_population) and (unmatched := never_matches.of_join(join)):
        defects = [unmatched]
    return Judgement(defects, note, complete=not gaps)
