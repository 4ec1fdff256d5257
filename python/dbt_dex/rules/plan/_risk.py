"""What a rule of `plan` yields. Its file has one of two functions, or both.

`check(change, impact) -> Risks` judges each node that is edited or reads changed columns.
`check_project(impact) -> ChainedRisks` looks at the whole project.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from dbt_dex.changes.edits import Edits

Verdict = Literal["safe", "review", "breaking", "destructive"]
VERDICTS: tuple[Verdict, ...] = ("safe", "review", "breaking", "destructive")


@dataclass(frozen=True)
class Risk:
    """One harm that a change may do."""

    verdict: Verdict
    message: str
    fix: str | None = None
    """In place of the rule's own."""
    column: str | None = None


Risks = Iterator[Risk]
ChainedRisks = Iterator[tuple[Risk, list[str]]]
"""Each with the ids of the nodes from the edit down to the damage."""


def explained(edits: Edits, risk: Risk, chain: list[str]) -> tuple[Risk, list[str]]:
    """Name the variable behind a risk. One that rests on incomparable SQL is only for review."""
    if any(edits.incomparable(edits.after.nodes[key]) for key in chain):
        risk = replace(risk, verdict="review")
    if cause := edits.variables_behind(edits.after.nodes[chain[0]]):
        risk = replace(risk, message=f"{risk.message} It comes from {cause}.")
    return risk, chain
