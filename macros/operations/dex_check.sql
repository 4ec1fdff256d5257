{#- Run map, rows, hazards and contracts, and give one verdict. -#}
{% macro dex_check() %}
  {% do dex._operation('check', kwargs) %}
{% endmacro %}
