"""`trace`."""

from dbt_dex.core.command import BUDGET, Command, Option
from dbt_dex.core.kinds import FLAG, SHARE, TEXT
from dbt_dex.core.slice import WHERE

COLUMN = Option(
    "column",
    TEXT,
    None,
    "MODEL.COLUMN, or MODEL for its rows. Default: the measures that exposures and metrics read.",
    for_agents=True,
)
TOTALS = Option("totals", FLAG, False, "Show amounts beside the shares, on stdout only.")
BY = Option("by", TEXT, None, "Split each step by the labels of this column, on stdout only.")
SHOW_SQL = Option("show_sql", FLAG, False, "Print the query that lists each step's rows.")
MAX_CHANGE = Option(
    "max_change",
    SHARE,
    None,
    "Fail if unwaived steps lose or gain more than this, such as 0.5%.",
    for_agents=True,
)
_OPTIONS: list[Option[object]] = [COLUMN, WHERE, TOTALS, BY, SHOW_SQL, MAX_CHANGE, BUDGET]
_HELP = "Follow a total from its sources to a column, and show each clause that changes it."
TRACE_COMMAND = Command("trace", _HELP, _OPTIONS, "error", argument=COLUMN, for_agents=True)
