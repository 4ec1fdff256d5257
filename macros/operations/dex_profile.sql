{#- Measure each table: size, grain, PII and defects. Needs no Python. -#}
{% macro dex_profile() %}
  {% do dex._operation('profile', kwargs) %}
{% endmacro %}
