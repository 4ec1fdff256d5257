"""Rows rose by more than `row_change_factor`, as after a double load or a fan-out.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.
"""

from dbt_dex.core.rules import Rule

ROW_COUNT_SPIKED = Rule(__file__, "warn", of_objects=True)
