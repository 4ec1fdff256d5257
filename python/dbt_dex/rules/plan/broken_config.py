"""Breaking when a hook, key or layout setting names a dropped column. Review when a hook or
`sql_header` is new, removed or changed, also through a macro or variable, since it can run any SQL.

Fix: Keep the column, or change this reader in the same pull request.

Before:
    {{ config(post_hook="create index my_index on {{ this }} (amount)") }}
    select order_id, amount from {{ ref('orders') }}
Bad:
    {{ config(post_hook="create index my_index on {{ this }} (amount)") }}
    select order_id from {{ ref('orders') }}
Good:
    {{ config(post_hook="create index my_index on {{ this }} (amount)") }}
    select order_id, amount, status from {{ ref('orders') }}
"""

from dbt_dex.changes.hooks import (
    UNKNOWN_VALUE,
    changed_hooks,
    hook_text,
    hooks,
    writes_anew,
)
from dbt_dex.changes.impact import Change, Impact, by_name, is_cumulative
from dbt_dex.core.phrases import mentioned
from dbt_dex.core.rules import Rule
from dbt_dex.project.declared import column_names
from dbt_dex.rules.plan._risk import ChainedRisks, Risk, Risks

BROKEN_CONFIG = Rule(__file__, "error")
_SAVE = "Save the baseline with `dbt-dex snapshot`, or use `against`."
_COLUMN_SETTINGS = ("unique_key", "updated_at", "check_cols", "event_time")
_LAYOUT_SETTINGS = (
    *("partition_by", "cluster_by", "indexes", "sort", "dist"),
    *("merge_update_columns", "incremental_predicates"),
)


def check(change: Change, impact: Impact) -> Risks:
    node = change.node
    if node.kind not in ("model", "snapshot", "seed"):
        return
    lost = {each.name.lower() for each in change.columns.dropped}
    scripts = {key: hook_text(impact.edits.now, node, texts) for key, texts in hooks(node).items()}
    settings = {key: node.config.get(key) or "" for key in _COLUMN_SETTINGS + _LAYOUT_SETTINGS}
    for key, value in (settings | scripts).items():
        for name in mentioned(sorted(lost), value):
            yield Risk("breaking", f"Its `{key}` names this column, which is dropped.", column=name)
    for key, text in scripts.items():
        for name in mentioned(sorted((change.lost_upstream.keys() | change.retyped) - lost), text):
            yield Risk("review", f"Its `{key}` names this column, which changed.", column=name)
    fields = change.after[-1].fields
    for key in ("unique_key", "updated_at", "check_cols") if is_cumulative(node) else ():
        known = {"all", *lost, *by_name(fields)}
        for name in column_names(node.config.get(key)) if fields else ():
            earlier = change.old and is_cumulative(change.old) and change.old.config.get(key)
            if name.isidentifier() and name.lower() not in known and earlier != node.config[key]:
                yield Risk("breaking", f"Its `{key}` names a column that it lacks.", column=name)


def check_project(impact: Impact) -> ChainedRisks:
    for node in impact.edits.after.nodes.values():
        for key, how in changed_hooks(impact.edits, node):
            text = f"Its `{key}` {how}, and can run any SQL."
            fix = _SAVE if UNKNOWN_VALUE in how else "Review it."
            yield Risk("review", text, fix), [node.id]
        if writes_anew(impact.edits, node):
            text = "Its Jinja is new or changed, and may itself send a statement that writes."
            yield Risk("review", text, "Review it."), [node.id]
    yield from _hook_readers(impact)


def _hook_readers(impact: Impact) -> ChainedRisks:
    """A hook can read any relation, with or without `ref`."""
    losers = [change for change in impact.changes if change.stored.dropped]
    for node in impact.edits.after.nodes.values() if losers else ():
        for key, texts in hooks(node).items():
            sql = hook_text(impact.edits.now, node, texts)
            for loser in (each for each in losers if each.node is not node):
                table = loser.node.name
                if mentioned([table, loser.node.alias or table], sql):
                    for name in mentioned([each.name for each in loser.stored.dropped], sql):
                        text = f"Its `{key}` names {table} and this column, which is gone."
                        risk = Risk("review", text, "Keep the column, or change the hook.", name)
                        yield risk, [*loser.chain(name), node.id]
