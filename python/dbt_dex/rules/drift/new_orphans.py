"""A join has more orphans than before, beyond the growth of the table.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.
"""

from dbt_dex.core.rules import Rule

NEW_ORPHANS = Rule(__file__, "error", of_objects=True)
