"""A key that was proven now repeats or is null.

Fix: Fix the data: find the load or join that began to repeat rows or lose keys.
"""

from dbt_dex.core.rules import Rule

KEY_LAPSED = Rule(__file__, "error", of_objects=True)
