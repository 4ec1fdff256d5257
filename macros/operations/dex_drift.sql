{#- Compare the warehouse with the committed baseline. -#}
{% macro dex_drift() %}
  {% do dex._operation('drift', kwargs) %}
{% endmacro %}
