{#- Whether tests are really being run. `dbt compile` and `dbt docs generate` render them too. -#}
{% macro _is_testing() %}
  {# Tells mutation testing that this test's SQL depends on the data. #}
  {% if dex_is_compiling_only is defined %}{% do dex_is_compiling_only() %}{% endif %}
  {% do return(execute and dex_in_memory is not defined and flags.WHICH in ['build', 'test', 'retry']) %}
{% endmacro %}


{#- Findings as the failing rows of a test. They hold counts, so `store_failures` is safe. -#}
{% macro _findings_sql(findings) %}
  {% for finding in findings %}
    {% set message = (finding.column ~ ': ' if finding.column else '') ~ finding.message %}
    {% do dex._progress(dex._short_name(finding.node) ~ ': ' ~ message) %}
    select {{ dex._literal(finding.rule) }} as rule_name, {{ dex._literal(message) }} as message
    {{ 'union all' if not loop.last }}
  {% else %}
    select 'none' as rule_name, 'none' as message from (select 1 as one) dex_one where 1 = 0
  {% endfor %}
{% endmacro %}


{#- A test's columns. As in dbt's own tests they are SQL, so a name that needs quotes carries them. -#}
{% macro _test_columns(given, what) %}
  {% if not given %}{% do dex._fail('Give ' ~ what ~ ', or declare the test on a column.') %}{% endif %}
  {% do return(dex._coerce(given, 'list' if given is string else 'selector', what)) %}
{% endmacro %}


{#- dbt 2 does not tell a test its node. With a `where`, the relation stands in a subquery. -#}
{% macro _node_behind(relation) %}
  {% set text = (' ' ~ relation ~ ' ') | replace('"', '') | replace('`', '') | lower %}
  {% for id, nodes in dex._managed_relations().items() if ' ' ~ id | replace('"', '') ~ ' ' in text %}
    {% do return(nodes[0].unique_id) %}
  {% endfor %}
  {% do dex._fail(relation ~ ' has no relation to measure. Test a model that is not ephemeral.') %}
{% endmacro %}


{% macro _objects_of(run, node_id) %}
  {% for object in dex._catalog(run) if node_id in object.nodes %}{% do return([object]) %}{% endfor %}
  {% do dex._fail(node_id ~ ' has no relation to measure. Build it, or test a model that is not ephemeral.') %}
{% endmacro %}
