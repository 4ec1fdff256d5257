"""`init`."""

from dbt_dex.core.command import BUDGET, Command

DECLARED = [Command("init", "Write a GitHub Actions workflow and the first baseline.", [BUDGET])]
