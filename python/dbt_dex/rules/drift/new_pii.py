"""A column is newly flagged, and nobody has reviewed it.

Fix: Undo the change where it was made, or record it with `dbt-dex drift --accept`.
"""

from dbt_dex.core.rules import Rule

NEW_PII = Rule(__file__, "error", of_objects=True)
