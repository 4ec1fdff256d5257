"""`hazards`."""

from dbt_dex.core.command import EXCLUDE, SELECT, SUGGEST_TESTS, Command

_HELP = "Prove, with a few invented rows, the bugs that today's data hides."
HAZARDS_COMMAND = Command(
    "hazards", _HELP, [SELECT, EXCLUDE, SUGGEST_TESTS], "error", for_agents=True
)
