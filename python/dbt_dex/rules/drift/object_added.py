"""An object is not in the baseline, so its counts were compared with nothing.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.
"""

from dbt_dex.core.rules import Rule

OBJECT_ADDED = Rule(__file__, "info", of_objects=True)
