"""Review. An edited macro is one that dbt itself calls, so any model may be built differently.

Fix: Try a build on a copy.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    -- macros/my_macro.sql
    {% macro get_incremental_my_strategy_sql(arg_dict) %} select 1 {% endmacro %}
Good:
    -- macros/my_macro.sql
    {% macro my_helper(arg_dict) %} select 1 {% endmacro %}
"""

from dbt_dex.changes.impact import Impact
from dbt_dex.core.rules import Rule
from dbt_dex.rules.plan._macros import macros_that_dbt_calls
from dbt_dex.rules.plan._risk import ChainedRisks, Risk

DBT_MACRO_CHANGE = Rule(__file__, "warn")


def check_project(impact: Impact) -> ChainedRisks:
    for key, _, cause, _ in macros_that_dbt_calls(impact.edits):
        if cause:
            text = f"dbt itself calls this macro, so {cause} can change how any model is built."
            yield Risk("review", text), [key]
