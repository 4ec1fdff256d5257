"""Review. An incremental model picks its new rows in another way, or takes over a table with no
filter or key to stop rows from repeating.

Fix: Check that no row is loaded twice or skipped, or plan a full refresh.

Before:
    {{ config(materialized='incremental') }}
    select order_id from {{ ref('orders') }}
    {% if is_incremental() %} where order_id > (select max(order_id) from {{ this }}) {% endif %}
Bad:
    {{ config(materialized='incremental') }}
    select order_id from {{ ref('orders') }}
    {% if is_incremental() %} where order_id >= (select max(order_id) from {{ this }}) {% endif %}
Good:
    {{ config(materialized='incremental', tags='daily') }}
    select order_id from {{ ref('orders') }}
    {% if is_incremental() %} where order_id > (select max(order_id) from {{ this }}) {% endif %}
"""

from sqlglot import exp

from dbt_dex.changes.filters import filters, reads_itself
from dbt_dex.changes.impact import Change, Impact, is_cumulative, unique_key
from dbt_dex.changes.recomputed import both_sides, recomputed_keys
from dbt_dex.core.rules import Rule
from dbt_dex.project.declared import tested_grains
from dbt_dex.project.manifest import Node
from dbt_dex.rules.plan._risk import ChainedRisks, Risk, Risks, explained
from dbt_dex.sql.parse import NotUnderstood

INCREMENTAL_FILTER_CHANGE = Rule(__file__, "warn")


def check(change: Change, impact: Impact) -> Risks:
    old, node = change.old, change.node
    if not old or not change.keeps_history or not change.edit or change.unseen_branch:
        return
    try:
        earlier, later = filters(*both_sides(impact, old, node))
    except NotUnderstood:
        return  # `unknown_columns` says so
    key, strategy = unique_key(node), node.config.get("incremental_strategy")
    replaces = bool(key) and strategy in (None, "merge", "delete+insert")
    if not is_cumulative(old):
        if node.kind == "model" and not _takes_over(impact, node, key, later, replaces):
            text = f"Its first run adds to all the rows that the {old.materialized} holds, and"
            yield Risk("review", f"{text} nothing proves that none is repeated or lost.")
    elif earlier != later and not later and not replaces:
        yield Risk("review", "Its incremental filter is gone, so stored rows load again.")
    elif earlier != later and later:
        yield Risk("review", "Its incremental filter changes which rows count as new.")


def check_project(impact: Impact) -> ChainedRisks:
    text = "It tells new rows from stored ones, and is now computed in another way."
    for name, is_key, chain in recomputed_keys(impact):
        if not is_key:
            yield explained(impact.edits, Risk("review", text, column=name), chain)


def _takes_over(
    impact: Impact, node: Node, key: set[str], conditions: set[exp.Expr], replaces: bool
) -> bool:
    """Whether a run over a fully built table provably keeps each of its rows once."""
    if not conditions:
        return replaces
    grains = tested_grains(impact.edits.after, node)
    if replaces and any({name.lower() for name in grain} <= key for grain in grains):
        return True
    marks = {_high_water(each) for each in conditions if not isinstance(each, exp.Select)}
    return len(marks) == 1 and None not in marks and (not key or (replaces and marks <= key))


def _high_water(condition: exp.Expr) -> str | None:
    """The column of `column > (select max(column) from this)`."""
    if not isinstance(condition, exp.GT) or not isinstance(condition.this, exp.Column):
        return None
    query = condition.expression.unnest()
    if not isinstance(query, exp.Select) or query.args.get("where"):
        return None
    value = query.expressions[0].unalias()
    value = value.this if isinstance(value, exp.Coalesce) else value
    maximum = value.this if isinstance(value, exp.Max) else None
    whole = isinstance(maximum, exp.Column) and maximum.name == condition.this.name
    return condition.this.name.lower() if whole and reads_itself(query) else None
