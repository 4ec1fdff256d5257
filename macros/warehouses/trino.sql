{% macro trino__dex_traits() %}
  {% do return({
    'dialect': 'trino',
    'as_text': 'cast({} as varchar)',
    'approx_distinct': 'approx_distinct({})',
    'distinct_tuples': 'count(distinct row({}))',
    'matches': "regexp_like({}, '^({})$')",
    'has_values': true,
    'hash64': 'xxhash64(to_utf8({}))',
    'is_finite': 'is_finite({})',
  }) %}
{% endmacro %}


{#- Names are lower case already. A plain filter on each side keeps the connector from listing
    every schema. -#}
{% macro trino__dex_catalog(database, schemas) %}
  {% set catalog = dex._quote(database) ~ '.information_schema' %}
  select t.table_schema, t.table_name, case when t.table_type = 'VIEW' then 'view' else 'table' end as kind,
    cast(null as bigint) as row_estimate, 1 as readable, c.column_name, c.data_type
  from {{ catalog }}.tables t
  join {{ catalog }}.columns c on c.table_schema = t.table_schema and c.table_name = t.table_name
  where t.table_schema in ({{ dex._literals(schemas) }}) and c.table_schema in ({{ dex._literals(schemas) }})
  order by t.table_schema, t.table_name, c.ordinal_position
{% endmacro %}
