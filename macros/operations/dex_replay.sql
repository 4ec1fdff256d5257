{#- Feed each incremental model its parents in batches, and compare it with a full build. -#}
{% macro dex_replay() %}
  {% do dex._operation('replay', kwargs) %}
{% endmacro %}
