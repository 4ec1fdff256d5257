"""Breaking when a model or test reads a column that is gone or ambiguous, or a union's branches
differ in width. Review when columns meet in a new order, or a new cast can fail. Change the reader
too.
"""

from dbt_dex.core.rules import Rule

BROKEN_REFERENCE = Rule(__file__, "error")
