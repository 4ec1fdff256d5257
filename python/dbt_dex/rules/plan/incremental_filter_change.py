"""Review. An incremental model picks its new rows in another way, or takes over a table with no
filter or key to stop rows from repeating.

Fix: Check that no row is loaded twice or skipped, or plan a full refresh.
"""

from dbt_dex.core.rules import Rule

INCREMENTAL_FILTER_CHANGE = Rule(__file__, "warn")
