"""What a rule reports, and how one is declared."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from dbt_dex.changes.edits import Edits
from dbt_dex.commands.plan.change import Change, Impact
from dbt_dex.core.records import Severity
from dbt_dex.core.rules import Rule
from dbt_dex.rules.catalog import rule_named

VERDICTS = ("safe", "review", "breaking", "destructive")


@dataclass(frozen=True)
class Risk:
    verdict: str
    message: str
    fix: str | None = None
    """In place of the rule's own."""
    column: str | None = None
    guess: bool = False
    """Whether it rests on two types that are both unknown."""


Risks = Iterator[Risk]
Found = tuple[Rule, Risk, list[str]]
"""The list is the chain of nodes that ends at the damage."""
Search = Callable[[Impact], Iterable[Found]]
Judge = Callable[[Change, Impact], Risks]
SEARCHES: list[Search] = []


def search(function: Search) -> Search:
    """Register a pass over the whole project, which names the rule of each thing that it finds."""
    SEARCHES.append(function)
    return function


def rule(usual: Severity, fix: str = "") -> Callable[[Judge], Rule]:
    """Make a rule, of the function's name and docstring, that judges each changed node."""

    def declare(judge: Judge) -> Rule:
        declared = rule_named(judge.__name__)

        @search
        def each_change(impact: Impact) -> Iterator[Found]:
            judged = ((change, risk) for change in impact.changes for risk in judge(change, impact))
            return by_cause(impact.edits, ((declared, r, c.chain(r.column)) for c, r in judged))

        return declared

    return declare


def by_cause(edits: Edits, found: Iterable[Found]) -> Iterator[Found]:
    """Name the variable behind a finding, and make one finding of all the guesses of one cause."""
    guesses: dict[str, list[Found]] = {}
    for broken, risk, chain in found:
        cause = edits.variables_behind(edits.after.nodes[chain[0]])
        if any(edits.incomparable(edits.after.nodes[key]) for key in chain):
            risk = replace(risk, verdict="review")
        if risk.guess:
            guesses.setdefault(cause or f"the edit of {chain[0]}", []).append((broken, risk, chain))
        else:
            message = risk.message + f" It comes from {cause}." * bool(cause)
            yield broken, replace(risk, message=message), chain
    for cause, group in guesses.items():
        broken, risk, chain = group[0]
        others = sorted({edits.after.nodes[each[-1]].name for *_, each in group[1:]})
        text = f"It computes with this column, whose type {cause} may change."
        text += f" Also affected: {', '.join(others)}." * bool(others)
        yield broken, replace(risk, message=text), chain
