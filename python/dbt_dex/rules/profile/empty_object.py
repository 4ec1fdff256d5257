"""The object has no rows, so every test on it passes and every inner join to it is empty. From
`inventory` this rests on the catalog's estimate.

Fix: Check the load or the filter that fills it, or drop it.

Bad:
    select order_id from {{ ref('orders') }} where status = 'Paid'
Good:
    select order_id from {{ ref('orders') }} where status = 'paid'
"""

from dbt_dex.core.rules import Rule

EMPTY_OBJECT = Rule(__file__, "warn", of_objects=True, skews=True)
