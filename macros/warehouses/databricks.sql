{#- Without column mapping, a Delta table takes no column name with a space or one of `,;{}()=`. -#}
{% macro databricks__dex_traits() %}
  {% do return(dict(dex.spark__dex_traits(), dialect='databricks', metered=true, schema_has_database=true,
    scratch_table="create table {} tblproperties ('delta.columnMapping.mode' = 'name')")) %}
{% endmacro %}


{#- Only Unity Catalog has an information schema. It holds no row counts, and its names are lower case. -#}
{% macro databricks__dex_catalog(database, schemas) %}
  {% if not database or database | lower == 'hive_metastore' %}
    {% do return(dex.spark__dex_catalog(database, schemas)) %}
  {% endif %}
  {% set catalog = dex._quote(database) ~ '.information_schema' %}
  select t.table_schema, t.table_name,
    case t.table_type when 'VIEW' then 'view' when 'MATERIALIZED_VIEW' then 'materialized_view'
      when 'FOREIGN' then 'external' else 'table' end as kind,
    cast(null as bigint) as row_estimate, case when c.column_name is null then 0 else 1 end as readable,
    c.column_name, c.full_data_type
  from {{ catalog }}.tables t
  left join {{ catalog }}.columns c
    on c.table_catalog = t.table_catalog and c.table_schema = t.table_schema and c.table_name = t.table_name
  where t.table_catalog = {{ dex._literal(database | lower) }} and t.table_schema in ({{ dex._literals(schemas) }})
  order by t.table_schema, t.table_name, c.ordinal_position
{% endmacro %}
