"""The model is Python, cannot be compiled or parsed, reads something that cannot be invented, or
gave no row on any invented input. Silence says nothing about it.

Fix: Review it yourself.

Bad:
    select distinct o.status, t.table_name
    from {{ ref('orders') }} o, information_schema.tables t

Good:
    select distinct status from {{ ref('orders') }}
"""

from dbt_dex.core.rules import Rule

HAZARDS_NOT_CHECKED = Rule(__file__, "info")
