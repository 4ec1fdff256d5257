"""Review. A new alias or schema, or a change to ephemeral, leaves the old relation to go stale.

Fix: Move its readers, then drop the old relation.
"""

from dbt_dex.core.rules import Rule

RELATION_ORPHANED = Rule(__file__, "warn")
