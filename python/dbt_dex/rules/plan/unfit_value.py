"""Review. A seed's new values, or text that is now computed in another way, reach a cast, a
division or a constraint, and are not proven to fit it.

Fix: Check the values, or build the model.
"""

from dbt_dex.core.rules import Rule

UNFIT_VALUE = Rule(__file__, "warn")
