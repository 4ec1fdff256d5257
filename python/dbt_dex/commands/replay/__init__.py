"""`replay`."""

from dbt_dex.core.command import ALLOW_PRODUCTION, BUDGET, EXCLUDE, SELECT, Command

_HELP = "Feed each incremental model its parents in batches, and compare it with a full build."
REPLAY_COMMAND = Command(
    "replay", _HELP, [SELECT, EXCLUDE, ALLOW_PRODUCTION, BUDGET], "error", for_agents=True
)
