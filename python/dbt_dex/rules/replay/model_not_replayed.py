"""The incremental model keeps history on purpose, is Python, needs a hook that writes outside
scratch space, or cannot be fed in batches. Silence says nothing about it.

Fix: Review its incremental branch yourself.
"""

from dbt_dex.core.rules import Rule

MODEL_NOT_REPLAYED = Rule(__file__, "info")
