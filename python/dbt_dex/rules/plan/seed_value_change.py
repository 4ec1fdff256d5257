"""Review. A seed holds a new kind of value, which the existing column may round or refuse.

Fix: Load it with `dbt seed --full-refresh`.
"""

from dbt_dex.core.rules import Rule

SEED_VALUE_CHANGE = Rule(__file__, "warn")
