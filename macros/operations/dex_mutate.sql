{#- Plant one defect at a time, and see which tests complain. -#}
{% macro dex_mutate() %}
  {% do dex._operation('mutate', kwargs) %}
{% endmacro %}
