"""No row has the text that a CASE or a filter compares with, while some differ from it only in
letter case or spaces. A text that simply does not occur yet is no finding.

Fix: Spell it as the data does, or compare `lower(trim(...))` with lower case.
"""

from dbt_dex.core.rules import Rule

DEAD_BRANCH = Rule(__file__, "warn", skews=True)
