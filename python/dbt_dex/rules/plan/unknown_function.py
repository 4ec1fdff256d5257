"""Review. Edited SQL calls a function that is not known to exist, and that nothing in the baseline
calls.

Fix: Check its spelling, and that the warehouse has it.
"""

from dbt_dex.core.rules import Rule

UNKNOWN_FUNCTION = Rule(__file__, "warn")
