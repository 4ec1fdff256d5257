"""Breaking. `dbt seed` reloads the existing table, which a new header does not fit. Review when the
baseline's header is unknown.

Fix: Load it with `dbt seed --full-refresh`.
"""

from dbt_dex.core.rules import Rule

SEED_HEADER_CHANGE = Rule(__file__, "error")
