"""`check`, which passes the options of its parts on to them."""

from dbt_dex.commands.diff import IGNORE_COLUMNS
from dbt_dex.commands.mutate import ENGINE, MAX_MUTANTS, MIN_SCORE
from dbt_dex.commands.plan import ACKNOWLEDGE, IGNORE_MODELS
from dbt_dex.core.command import (
    AGAINST,
    ALLOW_PRODUCTION,
    BUDGET,
    EXCLUDE,
    SCHEMAS,
    SELECT,
    STATE,
    Command,
    Option,
)
from dbt_dex.core.kinds import FLAG
from dbt_dex.core.slice import SLICING

MUTATE = Option("mutate", FLAG, False, "Also run mutation testing.", for_agents=True)
ACCEPT = Option("accept", FLAG, False, "Accept these findings, so that only new ones fail.")
ALL = Option("all", FLAG, False, "Show every finding and note, not only the first screen.")
NO_DATA = Option(
    "no_data", FLAG, False, "Run only what needs no warehouse, and never connect.", for_agents=True
)
CHECK_COMMAND = Command(
    "check",
    "Run map, rows, hazards and contracts, and give one verdict.",
    [
        *(SELECT, EXCLUDE, SCHEMAS, ACCEPT, ALL, AGAINST, STATE, ACKNOWLEDGE, IGNORE_MODELS),
        *(IGNORE_COLUMNS, MUTATE, ENGINE, MIN_SCORE, MAX_MUTANTS, ALLOW_PRODUCTION, BUDGET),
        *(NO_DATA, *SLICING),
    ],
    fail_on="error",
    is_comment=True,
    only_new=True,
    for_agents=True,
)
