"""A join or an ordering is right only while these columns are unique, and no test says that they
are. It is no bug until they repeat.

Fix: Add a `unique` test, or `dex.grain` for several columns.
"""

from dbt_dex.core.rules import Rule

UNTESTED_KEY = Rule(__file__, "info")
