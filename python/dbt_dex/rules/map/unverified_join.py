"""The query that measures an object's joins failed, so its orphans are unknown.

Fix: Check that it and its parents can be read, and that the joined types compare.
"""

from dbt_dex.core.records import Object
from dbt_dex.core.rules import Rule
from dbt_dex.core.run import Run

UNVERIFIED_JOIN = Rule(__file__, "warn", of_objects=True)


def report_unverified(run: Run, child: Object, joins: list[str]) -> None:
    text = f"These joins could not be measured: {'; '.join(joins)}."
    run.report(UNVERIFIED_JOIN, child["node"] or child["id"], text)
