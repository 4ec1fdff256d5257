{#- Put the findings into dbt's docs site, and write the HTML report. -#}
{% macro dex_docs() %}
  {% do dex._operation('docs', kwargs) %}
{% endmacro %}
