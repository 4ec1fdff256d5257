{#- List what is in the warehouse, without scanning a table. -#}
{% macro dex_inventory() %}
  {% do dex._operation('inventory', kwargs) %}
{% endmacro %}
