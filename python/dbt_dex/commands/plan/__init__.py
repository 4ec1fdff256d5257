"""`plan`, and `snapshot`, which saves its baseline."""

from dbt_dex.core.command import Command, Option
from dbt_dex.core.kinds import LIST, TEXT

_STATE_HELP = "The folder of the baseline's manifest.json. Default: .dex/baseline."
STATE = Option("state", TEXT, None, _STATE_HELP, from_environment=True)
AGAINST = Option("against", TEXT, None, "A git ref to compile as the baseline.")
ACKNOWLEDGE = Option("acknowledge", LIST, [], "Models whose findings are accepted, one by one.")
IGNORE_MODELS = Option("ignore_models", LIST, [], "Models whose findings do not count, one by one.")
DECLARED = [
    Command(
        "plan",
        "Tell what a change will break or destroy, with no warehouse.",
        [STATE, AGAINST, ACKNOWLEDGE, IGNORE_MODELS],
        fail_on="warn",
        reads="manifest",
        is_comment=True,
    ),
    Command(
        "snapshot",
        "Save the compiled project as the baseline for plan.",
        [Option("state", TEXT, None, _STATE_HELP)],
        reads="manifest",
    ),
]
