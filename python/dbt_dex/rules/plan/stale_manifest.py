"""Review. Project files changed after the manifest was written.

Fix: Run `dbt compile`, then plan again.
"""

from dbt_dex.core.rules import Rule

STALE_MANIFEST = Rule(__file__, "warn")
