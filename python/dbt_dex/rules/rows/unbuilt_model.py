"""The model has no relation, so it was not checked.

Fix: Build it first.

Bad:
    -- my_model.sql (not built)
    select * from {{ ref('orders') }}

Good:
    select * from {{ ref('orders') }}
"""

from dbt_dex.core.rules import Rule

UNBUILT_MODEL = Rule(__file__, "info")
