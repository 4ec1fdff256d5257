"""The model builds in full, but its incremental run fails. A CI build on an empty schema never gets
that far.

Fix: Run it twice with `dbt run --select` to see the warehouse's message.
"""

from dbt_dex.core.rules import Rule

INCREMENTAL_FAILS = Rule(__file__, "error", skews=True)
