"""`map`."""

from dbt_dex.core.command import BUDGET, EXCLUDE, SCHEMAS, SELECT, Command, Option
from dbt_dex.core.kinds import FLAG

FULL = Option("full", FLAG, False, "Take everything, not only what ranks best.", for_agents=True)
VERIFY = Option("verify", FLAG, False, "Measure the orphans of each join.", for_agents=True)
_HELP = "Rank and profile the warehouse, find its joins, and store the map."
MAP_COMMAND = Command(
    "map", _HELP, [SCHEMAS, SELECT, EXCLUDE, FULL, VERIFY, BUDGET], for_agents=True
)
