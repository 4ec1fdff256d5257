"""`lineage`."""

from dbt_dex.core.command import EXCLUDE, SELECT, Command, Option
from dbt_dex.core.kinds import FLAG, TEXT, choice

COLUMN = Option("column", TEXT, None, "Follow one column, written model.column.", for_agents=True)
DIRECTION = Option(
    "direction",
    choice("both", "upstream", "downstream"),
    "both",
    "Which way to follow the column.",
    for_agents=True,
)
LANGUAGE = Option(
    "language", choice("dbml", "mermaid"), "dbml", "What the text output is written in."
)
QUERY = Option("query", FLAG, False, "Put each model's compiled SQL in the DBML.")
_HELP = "Write column-level lineage as DBML or Mermaid."
LINEAGE_COMMAND = Command(
    "lineage",
    _HELP,
    [SELECT, EXCLUDE, COLUMN, DIRECTION, LANGUAGE, QUERY],
    reads="manifest",
    for_agents=True,
)
