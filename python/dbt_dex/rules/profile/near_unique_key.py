"""The intended id repeats or is null in a few rows, and every join on it multiplies or loses those.
A warning if it is not the table's own id.

Fix: Remove the repeats where they enter, and test the id.

Bad:
    select range as id from range(200) union all select 7
Good:
    select range as id from range(200)
"""

from dbt_dex.core.rules import Rule

NEAR_UNIQUE_KEY = Rule(__file__, "error", of_objects=True, skews=True)
