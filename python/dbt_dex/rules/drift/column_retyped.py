"""A type changed, which can round values or break joins.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.
"""

from dbt_dex.core.rules import Rule

COLUMN_RETYPED = Rule(__file__, "warn", of_objects=True)
