"""`rows`."""

from dbt_dex.core.command import BUDGET, EXCLUDE, SELECT, Command

_HELP = "Name the join that loses or multiplies rows."
ROWS_COMMAND = Command("rows", _HELP, [SELECT, EXCLUDE, BUDGET], "error")
