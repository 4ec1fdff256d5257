{#- Write column-level lineage as DBML or Mermaid. -#}
{% macro dex_lineage() %}
  {% do dex._operation('lineage', kwargs) %}
{% endmacro %}
