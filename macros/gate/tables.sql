{#- The package's own tables. `dex_measurements` measures once and holds every record as text, and
    each other table reads its records from there. -#}

{% macro _models_enabled() %}
  {% do return(var('dex_models', var('dex', {}).get('models', false)) | string | lower == 'true') %}
{% endmacro %}


{#- {table: {column: type}}. models/dex.yml describes the same columns. -#}
{% macro _table_layouts() %}
  {% do return({
    'objects': {'object_id': 'text', 'node': 'text', 'kind': 'text', 'row_count': 'count', 'row_count_exact': 'flag',
      'column_count': 'count', 'grain': 'text', 'grain_source': 'text', 'profiled_at': 'text'},
    'columns': {'object_id': 'text', 'column_name': 'text', 'data_type': 'text', 'null_fraction': 'fraction',
      'distinct_count': 'count', 'distinct_exact': 'flag', 'pii_category': 'text', 'pii_confidence': 'fraction',
      'pii_waiver': 'text'},
    'keys': {'object_id': 'text', 'key_columns': 'text', 'is_proven': 'flag', 'is_grain': 'flag', 'reason': 'text'},
    'joins': {'child_id': 'text', 'child_columns': 'text', 'parent_id': 'text', 'parent_columns': 'text', 'kind': 'text',
      'confidence': 'fraction', 'orphan_count': 'count', 'orphan_fraction': 'fraction'},
    'findings': {'rule_name': 'text', 'severity': 'text', 'node': 'text', 'column_name': 'text', 'message': 'text',
      'fix': 'text', 'is_exact': 'flag', 'waiver': 'text', 'is_new': 'flag'},
    'mutants': {'node': 'text', 'mutant_id': 'text', 'operator_name': 'text', 'description': 'text', 'line_number': 'count',
      'status': 'text', 'killed_by': 'text', 'equivalence': 'text', 'measured_at': 'text'},
  }) %}
{% endmacro %}


{% macro _table_sql(table, measurements) %}
  select
  {% for name, kind in dex._table_layouts()[table].items() %}
    {% set value = 'value_' ~ loop.index %}
    {{ value if kind == 'text' else value ~ " = 'True'" if kind == 'flag'
      else 'cast(' ~ value ~ ' as ' ~ (dbt.type_bigint() if kind == 'count' else dbt.type_numeric()) ~ ')' }} as {{ name }}
    {{- ',' if not loop.last }}
  {% endfor %}
  from {{ measurements }}
  where record_type = '{{ table }}'
{% endmacro %}


{% macro _measurements_sql() %}
  {% set warehouse, names, rows = dex._warehouse(), ['record_type'], [] %}
  {% for number in range(1, 10) %}{% do names.append('value_' ~ number) %}{% endfor %}
  {# The first row gives every column its type. #}
  {% set nothing = warehouse.as_text.format('null') %}
  {% do rows.append([nothing] * names | length) %}
  {% set building = execute and dex_in_memory is not defined and flags.WHICH in ['build', 'run', 'retry'] %}
  {% for record in (dex._records(dex._measure_project()) if building else []) %}
    {% set cells = [] %}
    {% for value in record %}{% do cells.append(nothing if value is none else dex._literal(value | string, warehouse)) %}{% endfor %}
    {% do rows.append(cells + [nothing] * (names | length - cells | length)) %}
  {% endfor %}

  {% if warehouse.has_values %}
    select * from (values ({{ rows | map('join', ', ') | join('),\n(') }})) dex_values ({{ names | join(', ') }})
  {% else %}
    select {% for name in names %}{{ nothing }} as {{ name }}{{ ',' if not loop.last }} {% endfor %}
    {% for row in rows[1:] %}union all select {{ row | join(', ') }}
    {% endfor %}
  {% endif %}
{% endmacro %}
