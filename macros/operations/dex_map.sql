{#- Rank and profile the warehouse, find its joins, and store the map. -#}
{% macro dex_map() %}
  {% do dex._operation('map', kwargs) %}
{% endmacro %}
