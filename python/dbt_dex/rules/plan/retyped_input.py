"""Review. SQL computes with a column whose kind of type may have changed.

Fix: Check that the expression takes the new type.
"""

from dbt_dex.core.rules import Rule

RETYPED_INPUT = Rule(__file__, "warn")
