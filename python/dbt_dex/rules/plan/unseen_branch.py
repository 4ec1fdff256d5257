"""Review. The manifest lacks SQL that a build would run, so that SQL was not judged.

Fix: Run `dbt run-operation dex_plan`, which compiles both sides of `is_incremental()`, or plan with
manifests from `dbt build`.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    select order_id from {{ ref('orders') }}
    {% if flags.WHICH == 'build' %} where amount > 0 {% endif %}
Good:
    select order_id from {{ ref('orders') }} where amount > 0
"""

from dbt_dex.changes.impact import Change, Impact
from dbt_dex.core.rules import Rule
from dbt_dex.rules.plan._risk import Risk, Risks

UNSEEN_BRANCH = Rule(__file__, "warn")


def check(change: Change, impact: Impact) -> Risks:
    if change.unseen_branch:
        text = "Its manifest holds one side of is_incremental(), and the other needs dbt to render."
        yield Risk("review", text, "Run `dbt run-operation dex_plan`, which compiles both.")
    node = change.node
    is_hidden = not impact.edits.are_as_built(node)
    if node.kind == "model" and is_hidden and impact.edits.now.knows_command(node):
        text = "Its SQL depends on flags.WHICH, so `dbt build` may run what `dbt compile` hides."
        yield Risk("review", text, "Plan with manifests from `dbt build`, or review it yourself.")
