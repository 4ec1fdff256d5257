"""An object is gone, and whatever reads it fails.

Fix: Restore it, or accept the change if nothing reads it.
"""

from dbt_dex.core.rules import Rule

OBJECT_DROPPED = Rule(__file__, "error", of_objects=True)
