{#- Prove, with a few invented rows, the bugs that today's data hides. -#}
{% macro dex_hazards() %}
  {% do dex._operation('hazards', kwargs) %}
{% endmacro %}
