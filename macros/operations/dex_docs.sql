{#- Put the findings into the dbt docs site. -#}
{% macro dex_docs() %}
  {% do dex._operation('docs', kwargs) %}
{% endmacro %}
