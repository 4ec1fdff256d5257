"""Which settings of a node cannot change its rows. Any other may."""

from dbt_dex.changes.allowed import plain
from dbt_dex.changes.hooks import HOOKS
from dbt_dex.project.manifest import Node

REBUILT = ("table", "view", "ephemeral", "seed")
"""The materializations whose rows are those of the SELECT or the file."""
_DESCRIBES = "tags meta docs group access description persist_docs labels enabled static_analysis"
_PLACES = "database schema alias quoting target_database target_schema"
_GUARDS = "grants grant_access_to copy_grants secure contract kms_key_name"
_TUNES = """
    indexes cluster_by automatic_clustering sort sort_type dist bind backup transient unlogged
    query_tag snowflake_warehouse on_configuration_change concurrent_batches
    freshness loaded_at_field loaded_at_query
"""
_LOADS_A_SEED = "column_types delimiter quote_columns"
"""A seed is compared as it loads."""
_HARMLESS = {*HOOKS, *f"{_DESCRIBES} {_PLACES} {_GUARDS} {_TUNES} {_LOADS_A_SEED}".split()}
_HARMLESS_IF_REBUILT = {
    *("materialized", "full_refresh", "unique_key", "on_schema_change", "partition_by"),
    *("incremental_strategy", "incremental_predicates", "lookback", "batch_size", "begin"),
    *("merge_update_columns", "merge_exclude_columns"),
}


def strategy(node: Node) -> str:
    """That of an incremental model or a snapshot, if it names one."""
    if node.materialized in REBUILT:
        return ""
    return str(node.config.get("incremental_strategy") or node.config.get("strategy") or "")


def changed_settings(old: Node, node: Node, feeds_batches: bool) -> list[str]:
    """Those that may change rows. Hooks are judged apart, by their statements."""
    harmless = set(_HARMLESS)
    if old.materialized in REBUILT and node.materialized in REBUILT:
        harmless |= _HARMLESS_IF_REBUILT
    if not feeds_batches and strategy(node) != "microbatch":
        harmless.add("event_time")
    return [
        name
        for name in sorted({*old.config, *node.config} - harmless)
        if plain(f"config.{name}", old.config.get(name))
        != plain(f"config.{name}", node.config.get(name))
    ]
