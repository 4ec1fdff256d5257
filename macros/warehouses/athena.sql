{% macro athena__dex_traits() %}
  {% do return({'dialect': 'athena', 'metered': true}) %}
{% endmacro %}
