"""Destructive when a table with history is now rebuilt from scratch: copy it first. Review when the
materialization or strategy is not known to work. Breaking when a snapshot or seed cannot take over
the relation that it finds: drop that first.
"""

from dbt_dex.core.rules import Rule

MATERIALIZATION_CHANGE = Rule(__file__, "error")
