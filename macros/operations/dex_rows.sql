{#- Name the join that loses or multiplies rows. -#}
{% macro dex_rows() %}
  {% do dex._operation('rows', kwargs) %}
{% endmacro %}
