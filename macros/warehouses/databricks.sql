{% macro databricks__dex_traits() %}
  {% do return({
    'dialect': 'databricks', 'metered': true, 'escaped_quote': '``', 'quote': '`', 'backslash_escapes': true,
    'quoted_text': '\'[^\'\\\\]*\'|`[^`\\\\]*`',
  }) %}
{% endmacro %}
