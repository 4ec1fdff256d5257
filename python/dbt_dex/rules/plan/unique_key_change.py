"""Destructive when the key gets coarser or loses its column, since new rows then delete stored
ones. Else review, as when the key is computed in another way.

Fix: Plan a full refresh with the merge, if its history can be rebuilt, or undo the change.
"""

from dbt_dex.core.rules import Rule

UNIQUE_KEY_CHANGE = Rule(__file__, "warn")
