{#- Run map, rows and contracts, and end in one ranked list. -#}
{% macro dex_check() %}
  {% do dex._operation('check', kwargs) %}
{% endmacro %}
