"""Review. A new alias or schema, or a change to ephemeral, leaves the old relation to go stale.

Fix: Move its readers, then drop the old relation.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    {{ config(alias='my_orders') }}
    select order_id from {{ ref('orders') }}
Good:
    select order_id from {{ ref('orders') }}
    -- my_orders.sql
    select * from {{ ref('my_model') }}
"""

from dbt_dex.changes.impact import Impact, is_cumulative
from dbt_dex.core.rules import Rule
from dbt_dex.rules.plan._risk import ChainedRisks, Risk

RELATION_ORPHANED = Rule(__file__, "warn")


def check_project(impact: Impact) -> ChainedRisks:
    for old in impact.abandoned:
        if old.id in impact.edits.after.nodes:
            text = f"It no longer builds {old.relation_name}, which stays behind and goes stale"
            text += " for whoever reads it."
            if is_cumulative(old):
                text += " The new relation starts without its history."
            yield Risk("review", text), [old.id]
