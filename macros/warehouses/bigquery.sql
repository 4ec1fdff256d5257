{% macro bigquery__dex_traits() %}
  {% do return({
    'dialect': 'bigquery', 'metered': true, 'escaped_quote': '\\`', 'quote': '`', 'backslash_escapes': true,
    'quoted_text': '\'[^\'\\\\]*\'|`[^`\\\\]*`',
  }) %}
{% endmacro %}
