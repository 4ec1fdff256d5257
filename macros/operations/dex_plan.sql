{#- Tell what a change will break or destroy. -#}
{% macro dex_plan() %}
  {% do dex._operation('plan', kwargs) %}
{% endmacro %}
