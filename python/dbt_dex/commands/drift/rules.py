"""What has changed in one object since the baseline."""

from dbt_dex.commands.drift.baseline import Accepted
from dbt_dex.core.errors import QueryError
from dbt_dex.core.records import Join, Object
from dbt_dex.core.run import Run
from dbt_dex.core.settings import ROW_CHANGE_FACTOR
from dbt_dex.measure.joins.settle import describe_orphans, edge_of
from dbt_dex.measure.joins.verify import Verifier
from dbt_dex.rules.drift.column_added import COLUMN_ADDED
from dbt_dex.rules.drift.column_dropped import COLUMN_DROPPED
from dbt_dex.rules.drift.column_retyped import COLUMN_RETYPED
from dbt_dex.rules.drift.declared_grain_broken import DECLARED_GRAIN_BROKEN
from dbt_dex.rules.drift.key_lapsed import KEY_LAPSED
from dbt_dex.rules.drift.new_orphans import NEW_ORPHANS
from dbt_dex.rules.drift.new_pii import NEW_PII
from dbt_dex.rules.drift.object_added import OBJECT_ADDED
from dbt_dex.rules.drift.row_count_collapsed import ROW_COUNT_COLLAPSED
from dbt_dex.rules.drift.row_count_spiked import ROW_COUNT_SPIKED


def compare_structure(run: Run, obj: Object, old: Accepted | None) -> None:
    node = obj["node"] or obj["id"]
    if not old:
        run.report(OBJECT_ADDED, node, "It is not in the baseline.")
        return
    if obj["error"] and not obj["columns"]:
        return
    types = {column["name"]: column["data_type"] for column in obj["columns"]}
    for name in {**old["types"], **types}:
        was, now = old["types"].get(name), types.get(name)
        if not was:
            run.report(COLUMN_ADDED, node, f"It is new, as {now}.", column=name)
        elif not now:
            run.report(COLUMN_DROPPED, node, "It is gone.", column=name)
        elif was != now:
            run.report(COLUMN_RETYPED, node, f"It was {was}, now {now}.", column=name)


def compare_data(
    run: Run, obj: Object, old: Accepted | None, new: Accepted, found: list[Join]
) -> None:
    node = obj["node"] or obj["id"]
    for name, category in new["pii"].items():
        if not old or name not in old["pii"]:
            text = f"It is now flagged as {category.replace('_', ' ')}."
            run.report(NEW_PII, node, text, column=name, exact=False)
    if not old:
        return
    was, now, factor = old["row_count"], new["row_count"], run[ROW_CHANGE_FACTOR]
    if now * factor < was:
        run.report(ROW_COUNT_COLLAPSED, node, f"Rows fell from {was:,} to {now:,}.")
    elif was and now > was * factor:
        run.report(ROW_COUNT_SPIKED, node, f"Rows rose from {was:,} to {now:,}.")
    orphans = {edge.identity: count for edge, count in old["orphans"]}
    for join in found:
        count = orphans.get(edge_of(join).identity, 0)
        # Orphans that only grow with the table are not new.
        if (join["orphan_count"] or 0) > count * max(now / max(was, 1), 1):
            text = f"{describe_orphans(join)} The baseline had {count:,}."
            run.report(NEW_ORPHANS, node, text, column=", ".join(join["columns"]))


def check_keys(verifier: Verifier, run: Run, obj: Object, old: Accepted | None) -> list[list[str]]:
    """Report the keys that fail, and return those that hold: the grain and the declared ones."""
    proven, node = old["keys"] if old else [], obj["node"] or obj["id"]
    grain = [obj["grain"]] if obj["grain"] else []
    names, rows, held = {c["name"] for c in obj["columns"]}, obj["row_count"], []
    for key in map(list, dict.fromkeys(map(tuple, grain + proven + obj["declared_grains"]))):
        if not rows or not set(key) <= names:
            continue
        counts = (rows, rows) if key in obj["candidate_keys"] else _count_key(verifier, obj, key)
        if not counts:
            continue
        distinct, present = counts
        text, column = f"{distinct:,} distinct values in {rows:,} rows", ", ".join(key)
        if distinct == rows:
            held.append(key)
        elif old and key in proven:
            text = f"It was unique in all {old['row_count']:,} rows, and now has {text}."
            run.report(KEY_LAPSED, node, text, column=column)
        elif distinct < present:
            text = f"It is declared unique but was never proven so, and has {text}."
            run.report(DECLARED_GRAIN_BROKEN, node, text, column=column)
    return held


def _count_key(verifier: Verifier, obj: Object, key: list[str]) -> tuple[int, int] | None:
    """The distinct values of a key, and the rows in which it has no null."""
    what = f"the key {' + '.join(key)} of {obj['id']}"
    run, budget, sql = verifier.run, verifier.budget, verifier.sql
    if not budget.afford(what, budget.cells(obj, len(key))):
        return None
    names = [sql.quote(c["name"]) for name in key for c in obj["columns"] if c["name"] == name]
    present = " is not null and ".join(names)
    try:
        with run.within_cap(what):
            [(distinct, rows)] = verifier.warehouse.query(
                f"select count(*) as k, sum(n) as r from (select count(*) as n"
                f" from {sql.relation(obj)} where {present} is not null"
                f" group by {', '.join(names)}) dex_groups"
            )
            return int(distinct), int(rows or 0)
    except QueryError as error:
        run.notes.append(f"Could not count {what}: {error}.")
        run.not_checked(obj["node"] or obj["id"], "error", f"a key could not be counted: {error}")
    return None
