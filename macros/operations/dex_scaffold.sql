{#- Write what was proven back as YAML. -#}
{% macro dex_scaffold() %}
  {% do dex._operation('scaffold', kwargs) %}
{% endmacro %}
