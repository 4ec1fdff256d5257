"""No key was proven, so nothing says what one row is. `key_evidence` shows what was tried. Remove
duplicates, or add the column that tells rows apart.
"""

from dbt_dex.core.rules import Rule

NO_GRAIN = Rule(__file__, "info", of_objects=True)
