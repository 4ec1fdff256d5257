"""A left join keeps the rows that have no match, and a WHERE or a later inner join on the optional
side then drops them. An explicit `is not null` is taken as meant.

Fix: Move the condition into the ON clause, or let it accept a null. If the rows are meant to go,
write an inner join.
"""

from dbt_dex.core.rules import Rule

OUTER_JOIN_UNDONE = Rule(__file__, "warn", skews=True)
