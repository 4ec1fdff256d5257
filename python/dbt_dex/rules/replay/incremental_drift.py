"""Fed its parents in batches, an incremental model ends with other rows than one full build gives.
Its severity depends on [the scenario](replay.md#scenarios).

Fix: Make the incremental branch read every row that can change the result.
"""

from dbt_dex.core.rules import Rule

INCREMENTAL_DRIFT = Rule(__file__, "error", skews=True)
