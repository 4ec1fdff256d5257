"""A column is new. A `select *` passes it on unreviewed.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.
"""

from dbt_dex.core.rules import Rule

COLUMN_ADDED = Rule(__file__, "info", of_objects=True)
