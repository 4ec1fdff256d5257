"""On rows that pass all of the parents' tests, the model's own logic breaks one of its `unique`,
`not_null` or `accepted_values` tests. Merely passing on a parent's untested value is no finding.

Fix: Handle the case in the SQL, or rule it out with a test on the parent.
"""

from dbt_dex.core.rules import Rule

TEST_CAN_FAIL = Rule(__file__, "warn")
