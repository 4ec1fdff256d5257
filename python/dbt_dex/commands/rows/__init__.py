"""`rows`."""

from dbt_dex.core.command import BUDGET, EXCLUDE, SCHEMAS, SELECT, Command, Option
from dbt_dex.core.kinds import COUNT, FLAG, FRACTION, LIST, TEXT, choice

_HELP = "Name the join that loses or multiplies rows."
DECLARED = [Command("rows", _HELP, [SELECT, EXCLUDE, BUDGET], "error")]
