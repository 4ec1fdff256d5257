"""Review. A bare name now means another thing, such as a column of the outer query.

Fix: Qualify the name.
"""

from dbt_dex.core.rules import Rule

CAPTURED_NAME = Rule(__file__, "warn")
