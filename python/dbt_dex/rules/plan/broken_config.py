"""Breaking when a hook, key or layout setting names a dropped column. Review when a hook or
`sql_header` is new, removed or changed, also through a macro or variable, since it can run any SQL.

Fix: Keep the column, or change this reader in the same pull request.
"""

from dbt_dex.core.rules import Rule

BROKEN_CONFIG = Rule(__file__, "error")
