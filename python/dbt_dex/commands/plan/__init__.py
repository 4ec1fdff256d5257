"""`plan`, and `snapshot`, which saves its baseline."""

from dbt_dex.core.command import AGAINST, STATE, Command, Option
from dbt_dex.core.kinds import LIST, TEXT

ACKNOWLEDGE = Option("acknowledge", LIST, [], "Models whose findings are accepted, one by one.")
IGNORE_MODELS = Option("ignore_models", LIST, [], "Models whose findings do not count, one by one.")
PLAN_COMMAND = Command(
    "plan",
    "Tell what a change will break or destroy, with no warehouse.",
    [STATE, AGAINST, ACKNOWLEDGE, IGNORE_MODELS],
    fail_on="warn",
    reads="manifest",
    is_comment=True,
    for_agents=True,
)
SNAPSHOT_COMMAND = Command(
    "snapshot",
    "Save the compiled project as the baseline for plan.",
    [Option("state", TEXT, None, STATE.help)],
    reads="manifest",
)
