"""What a rule reports."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from dbt_dex.commands.plan.change import Change, Impact

VERDICTS = ("safe", "review", "breaking", "destructive")


@dataclass(frozen=True)
class Risk:
    verdict: str
    message: str
    fix: str
    column: str | None = None
    guess: bool = False
    """Whether it rests on two types that are both unknown."""


Found = tuple[str, Risk, list[str]]
"""A rule's name, its risk, and the chain of nodes that ends at the damage."""
Risks = Iterator[Risk]
Rule = Callable[[Change, Impact], Risks]
RULES: list[Rule] = []


def rule(function: Rule) -> Rule:
    """Register a rule. Its name is the finding's."""
    RULES.append(function)
    return function


def mentioned(names: Iterable[str], text: object) -> list[str]:
    """The names that stand in the text as whole words."""
    return [name for name in names if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", str(text))]
