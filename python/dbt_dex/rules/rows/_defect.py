"""What the rules about one join answer."""

from typing import NamedTuple

from dbt_dex.core.records import Severity
from dbt_dex.core.rules import Rule


class RowDefect(NamedTuple):
    """What is wrong with a join, and for how many rows."""

    rule: Rule
    severity: Severity
    rows: int
    what: str
    """The end of a sentence that starts with the join."""
    fix: str | None = None


Verdict = RowDefect | str | None
"""A defect, or why the change to the rows is taken as meant, or None if there is no change."""
