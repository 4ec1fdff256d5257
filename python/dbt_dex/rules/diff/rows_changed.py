"""On today's data, the change gives the model other rows, values or columns. That is a fault only
where the change was meant to keep the numbers. See [diff](diff.md).

Fix: If that is not meant, undo the clause. `dbt-dex diff --show-sql` gives the rows' query.
"""

from dbt_dex.core.rules import Rule

ROWS_CHANGED = Rule(__file__, "warn", skews=True)
