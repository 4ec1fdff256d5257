"""The query that measures an object's joins failed, so its orphans are unknown.

Fix: Check that it and its parents can be read, and that the joined types compare.

Given:
    -- my_parent.sql
    select [customer_id] as customer_id from {{ ref('customers') }}
    # my.yml
    models:
      - name: my_model
        columns:
          - name: customer_id
            data_tests: [{relationships: {arguments: {to: ref('my_parent'), field: customer_id}}}]
Bad:
    select {'id': customer_id} as customer_id from {{ ref('orders') }}
Good:
    select [customer_id] as customer_id from {{ ref('orders') }}
"""

from dbt_dex.core.records import Object
from dbt_dex.core.rules import Rule
from dbt_dex.core.run import Run

UNVERIFIED_JOIN = Rule(__file__, "warn", of_objects=True)


def report_unverified(run: Run, child: Object, joins: list[str]) -> None:
    text = f"These joins could not be measured: {'; '.join(joins)}."
    run.report(UNVERIFIED_JOIN, child["node"] or child["id"], text)
