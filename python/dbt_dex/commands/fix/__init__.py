"""`fix`."""

from dbt_dex.core.command import ALLOW_PRODUCTION, BUDGET, EXCLUDE, SELECT, WRITE, Command, Option
from dbt_dex.core.kinds import LIST

RULE = Option(
    "rule",
    LIST,
    [],
    "Only these rules' patches, also those that change rows or make a choice.",
    for_agents=True,
)
_HELP = "Print a verified patch for each finding that has one, and apply it with `write`."
FIX_COMMAND = Command(
    "fix", _HELP, [SELECT, EXCLUDE, RULE, WRITE, ALLOW_PRODUCTION, BUDGET], for_agents=True
)
