"""The line of an incremental model's file that a finding points to."""

from sqlglot import exp

from dbt_dex.measure.replay.player import ScenarioPlayer
from dbt_dex.project.positions import SourceLines


def line_of(source: str, player: ScenarioPlayer | None, place: exp.Expr | None) -> int | None:
    """That of a part of the incremental branch, or else of the config that is likely at fault."""
    if player and place and (line := SourceLines(source, player.model.branch.text).of(place)):
        return line
    words = (
        ("unique_key", "is_incremental")
        if player and not place
        else ("is_incremental", "unique_key")
    )
    lines = list(enumerate(source.splitlines(), 1))
    return next((number for word in words for number, text in lines if word in text), None)
