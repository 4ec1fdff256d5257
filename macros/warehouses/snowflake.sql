{% macro snowflake__dex_traits() %}
  {% do return({'dialect': 'snowflake', 'metered': true, 'backslash_escapes': true}) %}
{% endmacro %}
