"""The model is Python, or its SQL cannot be compiled, parsed or run. Silence says nothing about it.
`dex.row_population` with a `parent` needs no parsing.

Fix: Test it with an explicit `parent`.

Bad:
    -- my_model.py (not built)
    def model(dbt, session):
        return dbt.ref("orders")

Good:
    select * from {{ ref('orders') }}
"""

from dbt_dex.core.rules import Rule

MODEL_NOT_CHECKED = Rule(__file__, "info")
