{#- dbt 2 has a Jinja of its own, and some of it differs silently. So the macros do without chained
    comparisons, `fullmatch`, `match`, a match's offsets, format specifications, `translate`, `wordwrap`,
    `sum` of lists, and sorts that are reversed or by several attributes. -#}

{% macro _is_dbt_2() %}
  {% do return(dbt_version is defined and not dbt_version.startswith('1.')) %}
{% endmacro %}


{#- The first item with the highest value of an attribute. -#}
{% macro _highest(items, attribute) %}
  {% do return(items | selectattr(attribute, '==', items | map(attribute=attribute) | max) | first) %}
{% endmacro %}


{#- A tie goes to the even digit. -#}
{% macro _round(number, digits) %}
  {% set scaled = number * 10.0 ** digits %}
  {% do return((2 * (scaled / 2) | round if scaled % 1 == 0.5 else scaled | round) / 10 ** digits) %}
{% endmacro %}
