"""An object is gone, and whatever reads it fails.

Fix: Restore it, or accept the change if nothing reads it.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    {{ config(post_hook='drop table {{ this }}') }}
    select order_id from {{ ref('orders') }}
Good:
    select order_id from {{ ref('orders') }} where amount > 10
"""

from dbt_dex.core.rules import Rule

OBJECT_DROPPED = Rule(__file__, "error", of_objects=True)
