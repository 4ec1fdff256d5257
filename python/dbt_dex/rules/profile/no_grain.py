"""No key was proven, so nothing says what one row is. `key_evidence` shows what was tried.

Fix: Remove duplicates, or add the column that tells rows apart.

Bad:
    select status from {{ ref('orders') }}
Good:
    select order_id, status from {{ ref('orders') }}
"""

from dbt_dex.core.rules import Rule

NO_GRAIN = Rule(__file__, "info", of_objects=True)
