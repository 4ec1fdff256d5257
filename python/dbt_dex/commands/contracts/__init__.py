"""`contracts`."""

from dbt_dex.core.command import EXCLUDE, SELECT, Command

_HELP = "Check contracts and exposures against the SQL."
DECLARED = [Command("contracts", _HELP, [SELECT, EXCLUDE], "error", reads="manifest")]
