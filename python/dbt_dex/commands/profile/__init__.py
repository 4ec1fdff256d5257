"""`inventory` and `profile`."""

from dbt_dex.core.command import BUDGET, EXCLUDE, SCHEMAS, SELECT, Command

INVENTORY_COMMAND = Command(
    "inventory",
    "List what is in the warehouse, without scanning a table.",
    [SCHEMAS, SELECT, EXCLUDE],
    for_agents=True,
)
PROFILE_COMMAND = Command(
    "profile",
    "Measure each table: size, grain, PII and defects.",
    [SCHEMAS, SELECT, EXCLUDE, BUDGET],
    for_agents=True,
)
