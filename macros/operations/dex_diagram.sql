{#- Print the stored map as a Mermaid ER diagram. -#}
{% macro dex_diagram() %}
  {% do dex._operation('diagram', kwargs) %}
{% endmacro %}
