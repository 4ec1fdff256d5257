"""The intended id repeats or is null in a few rows, and every join on it multiplies or loses those.
A warning if it is not the table's own id. Remove the repeats where they enter, and test the id.
"""

from dbt_dex.core.rules import Rule

NEAR_UNIQUE_KEY = Rule(__file__, "error", of_objects=True, skews=True)
