"""The run's score is below `min_score`.

Fix: Add tests for the survivors, starting with this model, the weakest.
"""

from dbt_dex.core.rules import Rule

LOW_MUTATION_SCORE = Rule(__file__, "error")
