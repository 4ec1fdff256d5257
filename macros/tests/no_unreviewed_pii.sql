{#- Fails for each column that is flagged as PII at blocking confidence and has no waiver. -#}
{% test no_unreviewed_pii(model, budget=none) %}
  {{ return(adapter.dispatch('test_no_unreviewed_pii', 'dex')(model, budget)) }}
{% endtest %}


{% macro default__test_no_unreviewed_pii(model, budget) %}
  {% set findings = [] %}
  {% if dex._is_testing() %}
    {% set id = dex._node_behind(model) if dex._is_dbt_2() else context.model.attached_node or context.model.depends_on.nodes[0] %}
    {% set node = graph.nodes.get(id) or graph.sources[id] %}
    {% set options = {'schemas': [(node.database ~ '.' if node.database else '') ~ node.schema], 'budget': budget} %}
    {% if adapter.dex is defined %}
      {% do findings.extend(adapter.dex_gate('profile', id, options, {})) %}
    {% else %}
      {% set run = dex._start('profile', options, dex._var_scopes()) %}
      {% set objects = dex._mask_names(dex._objects_of(run, id)) %}
      {% do dex._profile_all(run, dex._affordable_profiles(run, objects)) %}
      {% do dex._report_objects(run, objects) %}
      {% do dex._require_whole(run) %}
      {% do findings.extend(dex._envelope(run, {}).findings | rejectattr('waived')) %}
    {% endif %}
  {% endif %}
  {{ dex._findings_sql(findings | selectattr('rule', 'in', ['pii', 'unreadable_object']) | list) }}
{% endmacro %}
