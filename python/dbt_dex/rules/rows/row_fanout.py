"""A join that should be a lookup repeats rows. An error when a measure of either side is then added
up twice or the declared grain breaks.

Fix: Reduce the joined side to one row for each key first, or complete the ON clause.
"""

from dbt_dex.core.rules import Rule

ROW_FANOUT = Rule(__file__, "warn", skews=True)
