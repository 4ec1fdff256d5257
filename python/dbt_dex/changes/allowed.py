"""The allow-list: each difference between two manifests that can be safe, and why.

Whatever is not here is `unrecognised_change`. A name is a field, `config.x` or `columns.x`, and
`kind:` before it limits it to one kind of entry.
"""

from collections.abc import Mapping
from typing import Any

_REASONS = {
    # These can do no harm.
    "It describes, and no build reads it.": """
        description doc_blocks docs meta tags label config.docs config.meta config.tags
        columns.description columns.doc_blocks columns.meta columns.tags columns.config.meta
        columns.config.tags source:source_description source:source_meta source:loader
        exposure:owner exposure:url exposure:maturity exposure:type group:owner macro:arguments
        primary_key deprecation_date
    """,
    "It only writes descriptions to the warehouse as comments.": "config.persist_docs",
    "It says where a file lies. What that does to the config is compared there.": """
        path original_file_path patch_path root_path fqn file_key_name metric:metadata
        semantic_model:metadata saved_query:metadata
    """,
    "It records one run of dbt.": """
        created_at build_path compiled_path compiled extra_ctes extra_ctes_injected
        dex_as_built
        _pre_injected_sql _event_status defer_relation defer_function manifest:metadata.dbt_version
        manifest:metadata.dbt_schema_version manifest:metadata.generated_at manifest:metadata.env
        manifest:metadata.invocation_id manifest:metadata.invocation_started_at
        manifest:metadata.run_started_at manifest:metadata.user_id manifest:metadata.project_id
        manifest:metadata.send_anonymous_usage_stats operation:index
    """,
    "It is the written form of something whose outcome is compared.": """
        unrendered_config config_call_dict unrendered_config_call_dict unrendered_database
        unrendered_schema checksum contract.checksum refs sources metrics functions
        depends_on.macros unit_test:versions
        config.alias config.schema config.database config.target_schema config.target_database
        source:quoting.database source:quoting.schema source:quoting.identifier
        manifest:metadata.quoting manifest:docs manifest:disabled manifest:parent_map
        manifest:child_map manifest:group_map semantic_model:node_relation
    """,
    "dbt refuses to parse a project whose references break it.": "group config.group",
    "A plain `dbt build` does not read it.": """
        manifest:selectors freshness config.freshness loaded_at_field loaded_at_query
        config.loaded_at_field config.loaded_at_query analysis:raw_code analysis:compiled_code
    """,
    "It defines numbers and stores nothing, and dbt validates it as it parses.": """
        metric:type metric:type_params metric:filter metric:time_granularity semantic_model:defaults
        semantic_model:entities semantic_model:dimensions semantic_model:measures
        semantic_model:primary_entity columns.granularity
    """,
    # These are safe where the rules named find nothing.
    "The SQL that it renders to is resolved, by `broken_reference` and the rest.": """
        model:raw_code model:compiled_code model:incremental_code snapshot:raw_code
        snapshot:compiled_code test:raw_code test:compiled_code test:test_metadata test:column_name
        depends_on.nodes macro:macro_sql
    """,
    "`broken_config` compares what it renders to.": """
        config.pre-hook config.post-hook config.sql_header operation:raw_code
        operation:compiled_code
    """,
    "`relation_orphaned` and `relation_change` compare the relation, whatever the target.": """
        database schema alias relation_name identifier
    """,
    "`materialization_change` and the rules on stored rows judge it.": """
        model:config.materialized model:config.full_refresh model:config.on_schema_change
        model:config.unique_key model:config.incremental_strategy snapshot:config.unique_key
    """,
    "`seed_header_change` and `seed_value_change` judge it.": """
        seed:config.column_types seed:config.delimiter seed:config.full_refresh
    """,
    "It counts only in an enforced contract, which `broken_contract` judges.": """
        contract.enforced config.contract.enforced constraints columns.name columns.data_type
        columns.constraints columns.quote
    """,
    "`repointed_ref` judges the readers that it moves.": "latest_version",
    "`access_change` judges it.": "access config.access",
    "`broken_unit_test` judges it.": "unit_test:given unit_test:expect unit_test:overrides",
}
ALLOWED = {name: reason for reason, names in _REASONS.items() for name in names.split()}

MAY_COME = {
    *("model", "seed", "snapshot", "source", "test", "unit_test", "analysis", "operation"),
    *("exposure", "group", "macro", "metric", "semantic_model", "saved_query", "function"),
}
"""A new entry of these kinds harms nothing by being there, and the rules read what it does."""
MAY_GO = MAY_COME - {"metric", "semantic_model", "saved_query", "function", "operation"}
"""Nothing outside the project calls these, or else `model_removed` reports it."""

DEFAULTS: dict[str, Any] = {
    "access": "protected",
    "language": "sql",
    "contract.alias_types": True,
    "config.access": "protected",
    "config.contract.alias_types": True,
    "config.delimiter": ",",
    "config.enabled": True,
    "config.error_if": "!= 0",
    "config.fail_calc": "count(*)",
    "config.lookback": 1,
    "config.on_configuration_change": "apply",
    "config.on_schema_change": "ignore",
    "config.severity": "error",
    "config.warn_if": "!= 0",
}
"""One version of dbt writes these out, and another leaves them out."""


def reason_allowed(kind: str, path: str) -> str | None:
    parts = path.split(".")
    prefixes = (".".join(parts[:end]) for end in range(1, len(parts) + 1))
    names = (name for prefix in prefixes for name in (prefix, f"{kind}:{prefix}"))
    return next(filter(None, map(ALLOWED.get, names)), None)


def plain(path: str, value: Any) -> Any:
    """None for what is absent, empty or dbt's default."""
    if path == "config.severity" and isinstance(value, str):
        value = value.lower()
    if isinstance(value, Mapping) and path != "config.grants":  # an empty grant revokes
        value = {key: each for key, each in value.items() if each is not None}
    elif isinstance(value, list):
        value = [plain("", each) for each in value]
    if path.startswith("config.grants.") and value == []:
        return value
    return None if value in ("", [], {}, DEFAULTS.get(path)) else value
