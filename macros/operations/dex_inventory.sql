{#- List what is in the warehouse, from its catalog alone. Needs no Python. -#}
{% macro dex_inventory() %}
  {% do dex._operation('inventory', kwargs) %}
{% endmacro %}
