"""`init`."""

from dbt_dex.core.command import BUDGET, Command

INIT_COMMAND = Command("init", "Write a GitHub Actions workflow and the first baseline.", [BUDGET])
