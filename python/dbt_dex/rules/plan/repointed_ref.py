"""Review. A model reads another relation than before, as after a new latest version.

Fix: Check that the rows mean the same.
"""

from dbt_dex.core.rules import Rule

REPOINTED_REF = Rule(__file__, "warn")
