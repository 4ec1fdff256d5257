"""No test fails when this defect is planted, so the real one would ship too. It is info when
today's rows cannot show it. The fix names the kind of test that would catch it.
"""

from dbt_dex.core.rules import Rule

SURVIVING_MUTANT = Rule(__file__, "warn")
