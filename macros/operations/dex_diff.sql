{#- Tell whether a change alters any model's rows, and which clause does it. -#}
{% macro dex_diff() %}
  {% do dex._operation('diff', kwargs) %}
{% endmacro %}
