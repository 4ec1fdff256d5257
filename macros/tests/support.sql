{#- Whether tests are really being run. `dbt compile` and `dbt docs generate` render them too. -#}
{% macro _is_testing() %}
  {# Tells mutation testing that this test's SQL depends on the data. #}
  {% if dex_is_compiling_only is defined %}{% do dex_is_compiling_only() %}{% endif %}
  {% do return(execute and flags.WHICH in ['build', 'test', 'retry']) %}
{% endmacro %}


{#- Findings as the failing rows of a test. They hold counts, so `store_failures` is safe. -#}
{% macro _findings_sql(findings) %}
  {% for finding in findings %}
    {% do log('dex: ' ~ dex._short_name(finding.node) ~ ': ' ~ finding.message, info=true) %}
    select {{ dex._literal(finding.rule) }} as rule_name, {{ dex._literal(finding.message) }} as message
    {{ 'union all' if not loop.last }}
  {% else %}
    select 'none' as rule_name, 'none' as message from (select 1 as one) dex_one where 1 = 0
  {% endfor %}
{% endmacro %}
