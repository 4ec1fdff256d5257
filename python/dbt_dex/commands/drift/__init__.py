"""`drift`."""

from dbt_dex.core.command import BUDGET, EXCLUDE, SCHEMAS, SELECT, Command, Option
from dbt_dex.core.kinds import FLAG

ACCEPT = Option("accept", FLAG, False, "Write the baseline from the warehouse as it is now.")
_HELP = "Compare the warehouse with the committed baseline."
DRIFT_COMMAND = Command(
    "drift", _HELP, [SCHEMAS, SELECT, EXCLUDE, ACCEPT, BUDGET], "error", for_agents=True
)
