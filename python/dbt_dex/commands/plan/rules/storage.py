"""What a change does to the rows and columns that are already stored."""

from dbt_dex.changes.edits import UNCHECKED, relation
from dbt_dex.commands.plan.change import Change, Impact, by_name, is_cumulative
from dbt_dex.commands.plan.risk import Risk, Risks, rule
from dbt_dex.project.declared import column_names
from dbt_dex.project.files import seed_text
from dbt_dex.project.manifest import Node
from dbt_dex.project.seeds import RAGGED, misfits, seed_columns
from dbt_dex.sql.types import is_lossless, named

_REBUILT = ("table", "view", "ephemeral", "seed", "test", "unit_test", "source", "exposure")
_EVERYWHERE = ("append", "merge", "delete+insert", "microbatch")
_STRATEGIES = {
    **dict.fromkeys(("duckdb", "postgres", "redshift"), _EVERYWHERE),
    "snowflake": (*_EVERYWHERE, "insert_overwrite"),
    "bigquery": ("merge", "insert_overwrite", "microbatch"),
    "spark": ("append", "merge", "insert_overwrite", "microbatch"),
}
_REFRESH = "Plan a full refresh with the merge, if its history can be rebuilt, or undo the change."
_RELOAD = "Load it with `dbt seed --full-refresh`."
_BACK_UP = "Keep the column, or copy its history elsewhere first."
HISTORY_SETTINGS = (
    *("incremental_strategy", "incremental_predicates", "partition_by", "event_time"),
    *("merge_update_columns", "merge_exclude_columns", "strategy", "updated_at", "check_cols"),
    *("hard_deletes", "invalidate_hard_deletes", "dbt_valid_to_current"),
)

# For each on_schema_change: what real dbt does when a column is added, dropped or retyped.
_FAILS = ("breaking", "on_schema_change is `fail`, so the build fails")
_KEPT_TYPE = ("review", "the old type is kept, so new values may be rounded or refused")
_POLICIES: dict[str, tuple[tuple[str, str] | None, tuple[str, str], tuple[str, str]]] = {
    "ignore": (
        ("review", "on_schema_change is `ignore`, so it is never stored"),
        ("breaking", "the insert still names it, so the build fails"),
        _KEPT_TYPE,
    ),
    "fail": (_FAILS, _FAILS, _FAILS),
    "append_new_columns": (None, ("review", "it stays, and is null in new rows"), _KEPT_TYPE),
    "sync_all_columns": (
        None,
        ("destructive", "`sync_all_columns` drops it with all its history"),
        ("review", "its history is cast, which may round values or fail"),
    ),
    "snapshot": (
        ("review", "it is null in all history, and may make every row look changed"),
        ("review", "it stays, and is null in new rows"),
        _KEPT_TYPE,
    ),
}
_MINDS_OTHER_COLUMNS = {
    "append_new_columns": ("sync_all_columns", "fail", "ignore"),
    "ignore": ("fail",),
}


@rule("warn")
def stored_schema_change(change: Change, impact: Impact) -> Risks:
    """A column of an incremental model or snapshot is added, dropped, retyped or nulled. [The
    table](method.md#stored-columns) gives each verdict. Keep the column, or plan a full refresh."""
    if not change.keeps_history:
        return
    node, columns = change.node, change.columns
    stated = node.config.get("on_schema_change") or "ignore"
    policy = "snapshot" if node.kind == "snapshot" else stated
    if policy not in _POLICIES:
        text = f"dbt does not know on_schema_change `{policy}`, and falls back on `ignore`."
        yield Risk("review", text, f"Use one of: {', '.join(list(_POLICIES)[:-1])}.")
    yield from _unseen_columns(change, impact, policy)
    added, dropped, retyped = _POLICIES.get(policy, _POLICIES["ignore"])
    if added:
        for each in columns.added:
            yield Risk(added[0], f"It is added, but {added[1]}.", _REFRESH, each.name)
    for each in columns.dropped:
        fix = _BACK_UP if dropped[0] == "destructive" else _REFRESH
        yield Risk(dropped[0], f"It is dropped or renamed, and {dropped[1]}.", fix, each.name)
    for was, now in columns.retyped:
        source, target = (was, now) if policy == "sync_all_columns" else (now, was)
        if not (was.type.known and now.type.known):
            text = f"Its type may have changed. If so, {retyped[1]}."
            yield Risk("review", text, "Cast it to the type that is stored.", now.name)
        elif policy in ("fail", "snapshot") or not is_lossless(source.type, target.type):
            text = f"It goes from {was.type} to {now.type}, and {retyped[1]}."
            yield Risk(retyped[0], text, _REFRESH, now.name)
    for was, now in columns.kept:
        if was.name != now.name and policy != "ignore":
            text = f"It was {was.name}. dbt takes that for another column, and adding it fails."
            yield Risk("breaking", text, "Keep the spelling, or plan a full refresh.", now.name)
        if now.always_null and not was.always_null:
            yield Risk("review", "It is now null in every new row.", _BACK_UP, now.name)


def _unseen_columns(change: Change, impact: Impact, policy: str) -> Risks:
    """An earlier edit may have left the table with other columns than the baseline selects."""
    old, edits = change.old, impact.edits
    if not old or old.materialized != "incremental":
        return
    earlier = old.config.get("on_schema_change") or "ignore"
    if policy not in _MINDS_OTHER_COLUMNS.get(earlier, ()):
        return
    listed = edits.before.catalog.get(old.id) or {}
    if not listed or {name.lower() for name in listed} != by_name(change.stored.old).keys():
        text = f"Under `{earlier}` its table may have come to differ from its SQL in a column,"
        fix = "Compare the table's columns with those that the model selects."
        yield Risk("review", f"{text} which `{policy}` would drop or fail on.", fix)


def unique_key(node: Node) -> set[str]:
    return {name.lower() for name in column_names(node.config.get("unique_key"))}


@rule("warn", _REFRESH)
def unique_key_change(change: Change, _: Impact) -> Risks:
    """Destructive when the key gets coarser or loses its column, since new rows then delete stored
    ones. Else review, as when the key is computed in another way."""
    if not change.keeps_history or not change.old or not is_cumulative(change.old):
        return
    old, new = unique_key(change.old), unique_key(change.node)
    for each in change.columns.dropped:
        if each.name.lower() in new:
            text = "It is dropped but is still the unique_key, so the run deletes rows or fails."
            yield Risk("destructive", text, "Keep the column, or change unique_key.", each.name)
    text = f"unique_key goes from ({', '.join(sorted(old))}) to ({', '.join(sorted(new))})"
    if new and new < old:
        yield Risk("destructive", f"{text}, so a new row replaces several stored ones.")
    elif new != old:
        yield Risk("review", f"{text}, so new rows may replace or repeat stored ones.")


@rule("warn", _REFRESH)
def history_config_change(change: Change, _: Impact) -> Risks:
    """Review. A strategy or like setting changes how new rows meet stored ones."""
    if change.keeps_history and change.old and is_cumulative(change.old):
        for name in HISTORY_SETTINGS:
            if (change.old.config.get(name) or None) != (change.node.config.get(name) or None):
                yield Risk("review", f"`{name}` changes how new rows meet stored ones.")


@rule("error")
def materialization_change(change: Change, impact: Impact) -> Risks:
    """Destructive when a table with history is now rebuilt from scratch: copy it first. Review when
    the materialization or strategy is not known to work. Breaking when a snapshot or seed cannot
    take over the relation that it finds: drop that first."""
    old, node = change.old, change.node
    if old and relation(old) == relation(node):
        if is_cumulative(old) and old.kind != node.kind:
            text = f"A {node.kind} takes over this {old.kind}'s table."
            yield Risk("destructive", text, "Give it another name.")
        elif is_cumulative(old) and not is_cumulative(node):
            text = "It is now rebuilt from scratch, so rows that its parents no longer hold are"
            fix = "Copy the table first, unless its parents hold all history."
            yield Risk("destructive", f"{text} lost.", fix)
        elif node.kind not in (old.kind, "model"):
            fails = node.kind == "snapshot" or old.materialized == "view"
            text = f"A {node.kind} cannot be relied on to take over the {old.materialized}"
            yield Risk(
                "breaking" if fails else "review",
                f"{text} it finds.",
                "Drop the old relation first.",
            )
    strategy, adapter = node.config.get("incremental_strategy"), impact.edits.after.adapter
    used = old and old.materialized == "incremental" and old.config.get("incremental_strategy")
    valid = (None, used, *_STRATEGIES.get(adapter, ()))
    if node.materialized == "incremental" and strategy not in valid:
        text = f"The strategy `{strategy}` is not known to work on {adapter}."
        yield Risk("review", text, "Run it twice on a copy of the relation.")
    known = {*_REBUILT, "incremental", "snapshot"}
    for each in (n for n in (node, old) if n and n.kind == "model" and n.materialized not in known):
        text = f"What the materialization `{each.materialized}` does with a change is unknown."
        yield Risk("review", text, "Check it on a copy of the relation.")
        break


@rule("error", _RELOAD)
def seed_header_change(change: Change, _: Impact) -> Risks:
    """Breaking. `dbt seed` reloads the existing table, which a new header does not fit. Review when
    the baseline's header is unknown."""
    node, old, new = change.node, change.stored.old, change.stored.new
    if node.kind != "seed" or not change.old or node.config.get("full_refresh"):
        return
    if old is None or new is None:
        fix = "Save the baseline with `dbt-dex snapshot`, which keeps headers."
        yield Risk("review", "It changed, and its header is not known on both sides.", fix)
    elif [each.name for each in old] != [each.name for each in new]:
        yield Risk("breaking", "Its header changed, but `dbt seed` reloads the table that exists.")
    elif change.stored.retyped:
        yield Risk("review", "Its column types changed, but the table keeps the old ones.")


@rule("warn", _RELOAD)
def seed_value_change(change: Change, impact: Impact) -> Risks:
    """Review. A seed holds a new kind of value, which the existing column may round or refuse."""
    node, old = change.node, change.old
    if node.kind != "seed" or not old or old.kind != "seed" or change.stored.old is None:
        return
    was = impact.edits.earlier_columns(node)
    now = seed_columns(node, seed_text(node, impact.edits.root))
    if was is None or now is None:
        if old.raw["checksum"] != node.raw["checksum"] or change.edit == UNCHECKED:
            text = "It may have changed, and the types of its values are not known on both sides."
            yield Risk("review", text, "Save the baseline with `dbt-dex snapshot`.")
        return
    rebuilt = node.config.get("full_refresh")
    for name in (name for name in now if name in was):
        declared = (node.config.get("column_types") or {}).get(name)
        kind = named(declared, impact.after.dialect) if declared else None
        odd = misfits(was[name], now[name], kind)
        if odd and (kind or not rebuilt or impact.edits.after.children[node.id] or RAGGED in odd):
            text = f"It now holds values that its type may round or refuse: {', '.join(odd)}."
            yield Risk("review", text, "Correct the value." if rebuilt else None, name)
