"""A rule: one kind of finding. Its declaration is also its entry in docs/rules.md."""

import sys
from dataclasses import dataclass, field

from dbt_dex.core.records import Severity
from dbt_dex.core.registry import Registry

RULES: Registry["Rule"] = Registry()


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    """The usual one. `about` says when a finding has another."""
    about: str
    """What is wrong and why it matters, in Markdown."""
    fix: str = ""
    """What a finding advises, unless it knows better. If there is none, `about` says how to fix."""
    of_objects: bool = False
    """Whether it also applies to relations that dbt does not manage."""
    skews: bool = False
    """Whether it makes numbers wrong, which ranks it first."""
    module: str = field(default_factory=lambda: sys._getframe(2).f_globals["__name__"])

    def __post_init__(self) -> None:
        RULES.add(self.name, self)
