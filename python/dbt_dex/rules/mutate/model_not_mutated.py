"""The model is Python, cannot be compiled, parsed or built, or may need a `sql_header` that writes
outside scratch space. So its tests were not measured.

Fix: Review its tests yourself.

Bad:
    {{ config(sql_header='create or replace table my_limits as select 20 as most;') }}
    select distinct customer_id from {{ ref('orders') }}, my_limits where amount < most

Good:
    select distinct customer_id from {{ ref('orders') }}

    # my.yml
    models:
      - name: my_model
        columns: [{name: customer_id, data_tests: [unique]}]
"""

from dbt_dex.core.rules import Rule

MODEL_NOT_MUTATED = Rule(__file__, "info")
