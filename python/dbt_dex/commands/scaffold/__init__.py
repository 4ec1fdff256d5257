"""`scaffold`."""

from dbt_dex.core.command import BUDGET, EXCLUDE, SCHEMAS, SELECT, Command, Option
from dbt_dex.core.kinds import FLAG

WRITE = Option("write", FLAG, False, "Change the files. Without it, only the diff is printed.")
_HELP = "Write what was proven back as YAML."
SCAFFOLD_COMMAND = Command("scaffold", _HELP, [SELECT, EXCLUDE, SCHEMAS, WRITE, BUDGET])
