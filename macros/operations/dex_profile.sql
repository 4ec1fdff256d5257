{#- Measure each table: size, grain, PII and defects. -#}
{% macro dex_profile() %}
  {% do dex._operation('profile', kwargs) %}
{% endmacro %}
