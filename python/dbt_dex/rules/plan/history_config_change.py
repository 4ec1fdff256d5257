"""Review. A strategy or like setting changes how new rows meet stored ones.

Fix: Plan a full refresh with the merge, if its history can be rebuilt, or undo the change.
"""

from dbt_dex.core.rules import Rule

HISTORY_CONFIG_CHANGE = Rule(__file__, "warn")
