"""A declared key has duplicates and was never proven.

Fix: Fix the declaration: name the columns that really tell rows apart.
"""

from dbt_dex.core.rules import Rule

DECLARED_GRAIN_BROKEN = Rule(__file__, "error", of_objects=True)
