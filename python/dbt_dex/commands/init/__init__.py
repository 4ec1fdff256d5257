"""`init`."""

from dbt_dex.core.command import BUDGET, Command, Option
from dbt_dex.core.kinds import TEXT

FETCH_MANIFEST = Option(
    "fetch_manifest",
    TEXT,
    None,
    "A shell command that puts production's manifest.json in prod-artifacts/, for a slim build.",
)
INIT_COMMAND = Command(
    "init",
    "Write a GitHub Actions workflow, the first baseline and a skill for agents.",
    [FETCH_MANIFEST, BUDGET],
)
