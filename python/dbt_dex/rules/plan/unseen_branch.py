"""Review. The manifest lacks SQL that a build would run. `dbt run-operation dex_plan` compiles both
sides of `is_incremental()`.
"""

from dbt_dex.core.rules import Rule

UNSEEN_BRANCH = Rule(__file__, "warn")
