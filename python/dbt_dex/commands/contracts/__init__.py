"""`contracts`."""

from dbt_dex.core.command import BUDGET, EXCLUDE, SCHEMAS, SELECT, Command, Option
from dbt_dex.core.kinds import COUNT, FLAG, FRACTION, LIST, TEXT, choice

_HELP = "Check contracts and exposures against the SQL."
DECLARED = [Command("contracts", _HELP, [SELECT, EXCLUDE], "error", reads="manifest")]
