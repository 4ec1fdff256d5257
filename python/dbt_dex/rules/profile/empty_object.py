"""The object has no rows, so every test on it passes and every inner join to it is empty. Check the
load or filter that fills it. From `inventory` this rests on the catalog's estimate.
"""

from dbt_dex.core.rules import Rule

EMPTY_OBJECT = Rule(__file__, "warn", of_objects=True, skews=True)
