"""`diff`."""

from dbt_dex.core.command import (
    AGAINST,
    ALLOW_PRODUCTION,
    BUDGET,
    EXCLUDE,
    SELECT,
    STATE,
    Command,
    Option,
)
from dbt_dex.core.kinds import FLAG, FRACTION, LIST
from dbt_dex.core.slice import SLICING

TOLERANCE = Option(
    "tolerance",
    FRACTION,
    None,
    "The relative difference up to which floats and decimals are equal. Default: 1e-12 for"
    " doubles.",
    for_agents=True,
)
SHOW_SQL = Option("show_sql", FLAG, False, "Print the query that lists the differing rows.")
IGNORE_COLUMNS = Option(
    "ignore_columns",
    LIST,
    [],
    "Columns not to compare, each `column` or `model.column`.",
    for_agents=True,
)
DIFF_COMMAND = Command(
    "diff",
    "Tell whether a change alters any model's rows, and which clause does it.",
    [
        *(STATE, AGAINST, SELECT, EXCLUDE, TOLERANCE, IGNORE_COLUMNS, SHOW_SQL),
        *(*SLICING, ALLOW_PRODUCTION, BUDGET),
    ],
    fail_on="error",
    is_comment=True,
    for_agents=True,
)
