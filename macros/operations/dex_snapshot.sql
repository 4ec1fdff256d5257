{#- Save the compiled project as the baseline for dex_plan. -#}
{% macro dex_snapshot() %}
  {% do dex._operation('snapshot', kwargs) %}
{% endmacro %}
