"""A join covers only part of the joined side's key, so one row can match several. A measure is then
added up twice, or the model's grain breaks. Reading every version of a snapshot is one case.
Leaving out a column that is in the keys of both sides, such as a tenant, is another.

Fix: Add the rest of the key to the ON clause, or reduce the joined side to one row for each.
"""

from dbt_dex.core.rules import Rule

PARTIAL_KEY_JOIN = Rule(__file__, "warn", skews=True)
