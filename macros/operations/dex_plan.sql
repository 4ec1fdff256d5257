{#- Tell what a change will break or destroy, with no warehouse. -#}
{% macro dex_plan() %}
  {% do dex._operation('plan', kwargs) %}
{% endmacro %}
