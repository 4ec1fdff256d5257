"""A join drops driving rows: an inner join finds no match, or a WHERE on the joined side turns a
left join into an inner one. No unique or not-null test sees rows that are not there. Use a left
join, move the condition into ON, or [state that it is meant](settings.md#meta).
"""

from dbt_dex.core.rules import Rule

ROW_LOSS = Rule(__file__, "error", skews=True)
