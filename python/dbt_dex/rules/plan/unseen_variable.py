"""Review. SQL that the baseline does not hold, such as an incremental filter, reads a variable, and
a plain manifest does not tell whether its value changed.

Fix: Save the baseline with `dbt-dex snapshot`, or use `against`.
"""

from dbt_dex.core.rules import Rule

UNSEEN_VARIABLE = Rule(__file__, "warn")
