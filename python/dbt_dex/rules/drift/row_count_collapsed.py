"""Rows fell by more than `row_change_factor`, as after a partial load.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.
"""

from dbt_dex.core.rules import Rule

ROW_COUNT_COLLAPSED = Rule(__file__, "error", of_objects=True)
