{#- Write a GitHub Actions workflow, the first baseline and a skill for agents. -#}
{% macro dex_init() %}
  {% do dex._operation('init', kwargs) %}
{% endmacro %}
