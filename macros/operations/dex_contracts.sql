{#- Check contracts and exposures against the SQL. -#}
{% macro dex_contracts() %}
  {% do dex._operation('contracts', kwargs) %}
{% endmacro %}
