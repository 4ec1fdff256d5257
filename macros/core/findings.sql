{#- Every rule has an entry in docs/rules.md. -#}
{% macro _rules() %}
  {% do return(dex._object_rules() + [
    'row_loss', 'row_fanout', 'stale_model', 'unbuilt_model', 'model_not_checked',
    'surviving_mutant', 'low_mutation_score', 'model_not_mutated',
    'contract_column_missing', 'contract_column_extra', 'contract_type_mismatch', 'columns_not_checked',
    'missing_contract', 'misplaced_contract', 'unenforced_constraint', 'unreconciled_measure',
    'undescribed_public_model', 'documented_column_missing', 'unowned_exposure', 'exposure_column_missing',
    'model_removed', 'relation_orphaned', 'stored_schema_change', 'unique_key_change', 'history_config_change',
    'materialization_change', 'seed_header_change', 'broken_reference', 'retyped_input', 'unknown_columns',
    'unseen_branch', 'repointed_ref', 'broken_config', 'broken_contract', 'broken_unit_test', 'broken_exposure',
    'dbt_macro_change', 'stale_manifest', 'unrecognised_change', 'relation_change', 'access_change',
    'incremental_filter_change', 'seed_value_change', 'captured_name', 'not_run',
  ]) %}
{% endmacro %}


{#- The rules that also apply to what dbt does not manage. -#}
{% macro _object_rules() %}
  {% do return([
    'empty_object', 'unreadable_object', 'near_unique_key', 'no_grain', 'mixed_key_shapes',
    'non_finite_values', 'pii', 'orphan_rows', 'join_disagreement', 'unverified_join',
    'object_added', 'object_dropped', 'column_added', 'column_dropped', 'column_retyped',
    'row_count_collapsed', 'row_count_spiked', 'new_pii', 'new_orphans', 'key_lapsed',
    'declared_grain_broken',
  ]) %}
{% endmacro %}


{% macro _finding(rule, severity, node, message, fix, column=none, exact=true) %}
  {% do return({
    'rule': rule, 'severity': severity, 'node': node, 'column': column,
    'message': message, 'fix': fix, 'exact': exact, 'waived': none,
  }) %}
{% endmacro %}
