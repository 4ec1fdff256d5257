{% macro redshift__dex_traits() %}
  {% do return({'dialect': 'redshift', 'metered': true, 'backslash_escapes': true}) %}
{% endmacro %}


{#- Dispatch would otherwise fall back on the PostgreSQL query, whose catalog is newer. -#}
{% macro redshift__dex_catalog(database, schemas) %}
  {{ dex.default__dex_catalog(database, schemas) }}
{% endmacro %}
