"""`check`, which passes the options of its parts on to them."""

from dbt_dex.commands.mutate import ALLOW_PRODUCTION, ENGINE, MAX_MUTANTS, MIN_SCORE
from dbt_dex.commands.plan import ACKNOWLEDGE, IGNORE_MODELS, STATE
from dbt_dex.core.command import BUDGET, EXCLUDE, SCHEMAS, SELECT, Command, Option
from dbt_dex.core.kinds import FLAG

MUTATE = Option("mutate", FLAG, False, "Also run mutation testing.")
DECLARED = [
    Command(
        "check",
        "Run map, rows and contracts, and end in one ranked list.",
        [
            *(SELECT, EXCLUDE, SCHEMAS, STATE, ACKNOWLEDGE, IGNORE_MODELS),
            *(MUTATE, ENGINE, MIN_SCORE, MAX_MUTANTS, ALLOW_PRODUCTION, BUDGET),
        ],
        fail_on="error",
        is_comment=True,
    )
]
