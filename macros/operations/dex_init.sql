{#- Write a GitHub Actions workflow and the first baseline. -#}
{% macro dex_init() %}
  {% do dex._operation('init', kwargs) %}
{% endmacro %}
