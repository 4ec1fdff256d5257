"""`rows`."""

from dbt_dex.core.command import BUDGET, EXCLUDE, SELECT, Command
from dbt_dex.core.slice import SLICING

_HELP = "Name the join that loses or multiplies rows."
ROWS_COMMAND = Command("rows", _HELP, [SELECT, EXCLUDE, *SLICING, BUDGET], "error", for_agents=True)
