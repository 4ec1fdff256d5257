"""`row_number`, `first_value`, `lag`, a running total by rows, DISTINCT ON, `max_by` or LIMIT goes
by an order in which rows can tie, and the tied rows differ in a column that is used. The result can
then change from one run to the next.

Fix: Add a unique column to the ORDER BY.
"""

from dbt_dex.core.rules import Rule

UNSTABLE_PICK = Rule(__file__, "warn", skews=True)
