"""`diagram`."""

from dbt_dex.core.command import Command, Option
from dbt_dex.core.kinds import FLAG

FULL = Option("full", FLAG, False, "Take everything, not only what ranks best.", for_agents=True)
_HELP = "Print the stored map as a Mermaid ER diagram."
DIAGRAM_COMMAND = Command("diagram", _HELP, [FULL], reads="results", for_agents=True)
