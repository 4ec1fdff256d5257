"""The built relation is not what its SQL gives today, so it was not compared.

Fix: Rebuild it with `dbt build`, then check again.
"""

from dbt_dex.core.rules import Rule

STALE_MODEL = Rule(__file__, "info")
