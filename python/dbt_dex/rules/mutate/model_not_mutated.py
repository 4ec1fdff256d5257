"""The model is Python, or cannot be compiled, parsed or built, so its tests were not measured.

Fix: Review its tests yourself.
"""

from dbt_dex.core.rules import Rule

MODEL_NOT_MUTATED = Rule(__file__, "info")
