"""A left join finds no match at all though both sides have rows, so all that it adds is null. Info
where under 100 rows miss a numeric key and no other column would match, as that is likely a gap in
sample data.

Fix: Check the columns of its ON clause, their types and their letter case.
"""

from dbt_dex.core.rules import Rule

NEVER_MATCHES = Rule(__file__, "warn", skews=True)
