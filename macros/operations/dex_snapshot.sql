{#- Save the compiled project as the baseline for plan. -#}
{% macro dex_snapshot() %}
  {% do dex._operation('snapshot', kwargs) %}
{% endmacro %}
