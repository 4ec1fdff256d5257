"""Review. An edited macro is one that dbt itself calls, so any model may be built differently.

Fix: Try a build on a copy.
"""

from dbt_dex.core.rules import Rule

DBT_MACRO_CHANGE = Rule(__file__, "warn")
