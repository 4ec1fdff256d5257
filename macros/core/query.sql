{#- The gate to the warehouse. The Python layer replaces `_query` with one that parses the SQL. -#}

{% macro _query(sql) %}
  {% do dex._refuse_writes(sql) %}
  {# dbt 2 keeps no transaction open between statements. #}
  {% set begin = not dex._is_dbt_2() and dex._warehouse().read_only %}
  {% if begin %}{% do adapter.execute(begin) %}{% endif %}
  {% set table = adapter.execute(sql, fetch=true)[1] %}
  {% if begin %}{% do adapter.execute('rollback') %}{% endif %}
  {% do return(table.rows | map('list') | list) %}
{% endmacro %}


{#- For what a run can do without. The Python layer gives none if the warehouse refuses it. -#}
{% macro _attempt(action, argument) %}
  {% do return(action(argument)) %}
{% endmacro %}


{#- The planner's row count, or none, for each SELECT. Only the Python layer asks, since one
    refusal would end a run without it. -#}
{% macro _planned_rows(selects) %}
  {% do return([none] * selects | length) %}
{% endmacro %}


{#- Conservative: outside quotes it admits no comment, no semicolon and no word that writes. -#}
{% macro _refuse_writes(sql) %}
  {% set bare = modules.re.sub(dex._warehouse().quoted_text, ' ', sql) | lower %}
  {% if not modules.re.search('^\\s*(select|with)\\b', bare) or modules.re.search(
      '[;\'"`$#\\\\]|--|/\\*|//|\\b(insert|update|delete|merge|into|create|drop|alter|truncate|grant'
      ~ '|revoke|copy|call|execute|attach|export|nextval|setval|set_config)\\b', bare) %}
    {% do dex._fail('Refused a statement that is not a single read-only SELECT.'
      ~ ' If your project overrides a dex macro, check the SQL that it returns.') %}
  {% endif %}
{% endmacro %}


{#- Measure {name: SQL aggregate} over `source` in one statement, and return {name: result}. -#}
{% macro _measure(aggregates, source) %}
  {% if not aggregates %}{% do return({}) %}{% endif %}
  {% set items = [] %}
  {% for expression in aggregates.values() %}
    {% do items.append(expression ~ ' as m' ~ loop.index) %}
  {% endfor %}
  {% set row = dex._query('select ' ~ items | join(',\n  ') ~ '\nfrom ' ~ source)[0] %}
  {% do return(dict(zip(aggregates, row))) %}
{% endmacro %}


{% macro _count_if(condition) %}
  {% do return('count(case when ' ~ condition ~ ' then 1 end)') %}
{% endmacro %}


{#- The first rows of some columns, as a FROM item. -#}
{% macro _slice(relation, quoted_columns, rows, where=none) %}
  {% do return('(select ' ~ quoted_columns | join(', ') ~ ' from ' ~ relation
    ~ (' where ' ~ where if where else '') ~ ' limit ' ~ rows ~ ') dex_slice') %}
{% endmacro %}
