"""Review. The columns cannot be resolved, or unparsed text mentions a dropped name. A
`catalog.json` resolves `*` from a source; otherwise review it yourself.
"""

from dbt_dex.core.rules import Rule

UNKNOWN_COLUMNS = Rule(__file__, "warn")
