{# Custom schemas take no prefix, so the seeds land where the sources point. #}
{% macro generate_schema_name(custom_schema_name, node) -%}
    {{ custom_schema_name or target.schema }}
{%- endmacro %}
