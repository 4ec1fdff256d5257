"""A column is gone, and whatever reads it fails.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.
"""

from dbt_dex.core.rules import Rule

COLUMN_DROPPED = Rule(__file__, "error", of_objects=True)
