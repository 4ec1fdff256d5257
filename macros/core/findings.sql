{#- Every rule has an entry in docs/rules.md. -#}
{% macro _rules() %}
  {% do return([
    'empty_object', 'unreadable_object', 'near_unique_key', 'no_grain', 'mixed_key_shapes',
    'non_finite_values', 'pii', 'orphan_rows', 'join_disagreement', 'unverified_join',
    'object_added', 'object_dropped', 'column_added', 'column_dropped', 'column_retyped',
    'row_count_collapsed', 'row_count_spiked', 'new_pii', 'new_orphans', 'key_lapsed',
    'declared_grain_broken', 'row_loss', 'row_fanout', 'stale_model', 'unbuilt_model', 'model_not_checked',
    'surviving_mutant', 'low_mutation_score', 'model_not_mutated',
    'contract_column_missing', 'contract_column_extra', 'contract_type_mismatch', 'columns_not_checked',
    'missing_contract', 'misplaced_contract', 'unenforced_constraint', 'unreconciled_measure',
    'undescribed_public_model', 'documented_column_missing', 'unowned_exposure', 'exposure_column_missing',
    'model_removed', 'relation_orphaned', 'stored_schema_change', 'unique_key_change', 'history_config_change',
    'materialization_change', 'seed_header_change', 'broken_reference', 'retyped_input', 'unknown_columns',
    'unseen_branch', 'repointed_ref', 'broken_config', 'broken_contract', 'broken_unit_test', 'broken_exposure',
    'dbt_macro_change', 'stale_manifest', 'not_run',
  ]) %}
{% endmacro %}


{% macro _finding(rule, severity, node, message, fix, column=none, exact=true) %}
  {% do return({
    'rule': rule, 'severity': severity, 'node': node, 'column': column,
    'message': message, 'fix': fix, 'exact': exact, 'waived': none,
  }) %}
{% endmacro %}


{#- The waivers from the settings and from the `meta` of every node and column. -#}
{% macro _waivers(settings) %}
  {% set given = [] %}
  {% for entry in settings.waivers %}
    {% do given.append([entry, 'waiver ' ~ loop.index ~ ' of the `waivers` setting']) %}
  {% endfor %}
  {% for group in ['nodes', 'sources', 'exposures'] %}
    {% for id, node in graph.get(group, {}).items() %}
      {% for column, holder in [(none, node)] + (node.get('columns') or {}).items() | list
          if 'dex' in (holder.get('meta') or {}) or 'dex' in ((holder.get('config') or {}).get('meta') or {}) %}
        {% for entry in dex._meta(holder, id).waivers or [] %}
          {% do given.append([dict(entry, node=id, column=column or entry.get('column')), 'a waiver on ' ~ id]) %}
        {% endfor %}
      {% endfor %}
    {% endfor %}
  {% endfor %}

  {% set waivers = [] %}
  {% for entry, where in given %}
    {% set waiver = dex._fields(entry, {'rule': 'text', 'node': 'text', 'column': 'text', 'reason': 'text'},
      ['rule', 'node', 'reason'], where) %}
    {% do dex._refuse_unknown([waiver.rule], dex._rules(), 'rule, in ' ~ where) %}
    {% if '*' in waiver.node %}
      {% do dex._fail('Wildcards are not allowed in ' ~ where ~ '. Name one node in each waiver.') %}
    {% endif %}
    {% do waivers.append(waiver) %}
  {% endfor %}
  {% do return(waivers) %}
{% endmacro %}


{#- The reason that waives a finding, or none. A waiver may name its node by any tail of the
    dbt unique id or of the relation's name. -#}
{% macro _waived(run, rule, id, column) %}
  {% for waiver in run.waivers if waiver.rule == rule
      and (waiver.column is none or waiver.column | lower == (column or '') | lower) %}
    {% set node = graph.get('nodes', {}).get(id) or graph.get('sources', {}).get(id) %}
    {% for name in [id] + ([dex._node_object_id(node)] if node else [])
        if ('.' ~ name | lower | replace('"', '')).endswith('.' ~ waiver.node | lower | replace('"', '')) %}
      {% do return(waiver.reason) %}
    {% endfor %}
  {% endfor %}
  {% do return(none) %}
{% endmacro %}
