"""The incremental model keeps history on purpose, is Python, needs a hook that writes outside
scratch space, or cannot be fed in batches. Silence says nothing about it.

Fix: Review its incremental branch yourself.

Bad:
    {{ config(materialized='incremental', unique_key='order_id') }}
    select * from {{ ref('orders') }}
    {% if is_incremental() %}
    where ordered_at >= cast('{{ var("since", "2024-01-03") }}' as date)
    {% endif %}

Good:
    {{ config(materialized='incremental', unique_key='order_id') }}
    select * from {{ ref('orders') }}
    {% if is_incremental() %}
    where ordered_at >= (select max(ordered_at) from {{ this }})
    {% endif %}
"""

from dbt_dex.core.records import Obstacle
from dbt_dex.core.rules import Rule
from dbt_dex.core.run import Run
from dbt_dex.results.comparisons import ModelReplay

MODEL_NOT_REPLAYED = Rule(__file__, "info")


def report_not_replayed(run: Run, record: ModelReplay, obstacle: Obstacle, reason: str) -> None:
    record["reason"] = reason
    run.not_checked(record["node"], obstacle, reason)
    run.report(MODEL_NOT_REPLAYED, record["node"], f"Not replayed: {reason}.")
