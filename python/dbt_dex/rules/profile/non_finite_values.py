"""A float column holds NaN or an infinity, which spoils any sum or average.

Fix: Turn them into nulls where they enter.

Bad:
    select order_id, 1.0::double / (amount - 10) as ratio from {{ ref('orders') }}
Good:
    select order_id, 1.0::double / nullif(amount - 10, 0) as ratio from {{ ref('orders') }}
"""

from dbt_dex.core.rules import Rule

NON_FINITE_VALUES = Rule(__file__, "warn", of_objects=True, skews=True)
