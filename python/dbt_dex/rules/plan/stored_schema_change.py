"""A column of an incremental model or snapshot is added, dropped, retyped or nulled. [The
table](method.md#stored-columns) gives each verdict. Keep the column, or plan a full refresh.
"""

from dbt_dex.core.rules import Rule

STORED_SCHEMA_CHANGE = Rule(__file__, "warn")
