{#- Fails when a model has lost or gained rows. With `parent` it compares two counts, in plain SQL.
    Without, the Python layer finds the driving parent and measures each join. -#}
{% test row_population(model, parent=none, tolerance=none, budget=none) %}
  {{ return(adapter.dispatch('test_row_population', 'dex')(model, parent, tolerance, budget)) }}
{% endtest %}


{% macro default__test_row_population(model, parent, tolerance, budget) %}
  {% set tolerance = none if tolerance is none else dex._coerce(tolerance, 'fraction', '`tolerance` of dex.row_population') %}
  {% if parent is not none %}
    select model_rows, parent_rows
    from (select count(*) as model_rows from {{ model }}) dex_model
    cross join (select count(*) as parent_rows from {{ parent }}) dex_parent
    where abs(model_rows - parent_rows) > {{ tolerance or 0 }} * parent_rows
  {% elif not dex._is_testing() %}
    {{ dex._findings_sql([]) }}
  {% elif adapter.dex is not defined %}
    {% do dex._needs_python('dex.row_population without a `parent`', 'rows') %}
  {% else %}
    {{ dex._findings_sql(adapter.dex_gate('rows', context.model.attached_node, {'budget': budget}, {'row_tolerance': tolerance})) }}
  {% endif %}
{% endmacro %}
