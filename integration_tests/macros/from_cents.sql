{% macro from_cents(expression) -%}
    cast({{ expression }} / 100.0 as decimal(12, 2))
{%- endmacro %}
