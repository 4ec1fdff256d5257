"""`contracts`."""

from dbt_dex.core.command import EXCLUDE, SELECT, Command

_HELP = "Check contracts and exposures against the SQL."
CONTRACTS_COMMAND = Command(
    "contracts", _HELP, [SELECT, EXCLUDE], "error", reads="manifest", for_agents=True
)
