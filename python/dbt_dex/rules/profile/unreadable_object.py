"""A query on the object failed, so nothing is known about it. The message gives the kind of error
only, since its text can quote a cell. A BigQuery table that requires a partition filter is reported
here without being queried.

Fix: Rebuild the object, grant access, or `exclude` it.

Bad:
    {{ config(materialized='view') }}
    select cast(status as integer) as code from {{ ref('orders') }}
Good:
    {{ config(materialized='view') }}
    select try_cast(status as integer) as code from {{ ref('orders') }}
"""

from dbt_dex.core.rules import Rule

UNREADABLE_OBJECT = Rule(__file__, "error", of_objects=True)
