{#- Fails when a row finds no parent in `to`, or several. Rows with a null in the key are left out. -#}
{% test join_integrity(model, to, columns=none, to_columns=none, column_name=none, tolerance=0) %}
  {{ return(adapter.dispatch('test_join_integrity', 'dex')(model, to, columns, to_columns, column_name, tolerance)) }}
{% endtest %}


{% macro default__test_join_integrity(model, to, columns, to_columns, column_name, tolerance) %}
  {% set ours = dex._test_columns(columns or column_name, '`columns` of dex.join_integrity') %}
  {% set theirs = dex._test_columns(to_columns or ours, '`to_columns` of dex.join_integrity') %}
  {% if ours | length != theirs | length %}
    {% do dex._fail('Give dex.join_integrity as many `columns` as `to_columns`.') %}
  {% endif %}
  select * from (
    select
      count(*) as child_rows,
      {{ dex._count_if('dex_parent.n is null') }} as orphan_rows,
      {{ dex._count_if('dex_parent.n > 1') }} as multiplied_rows
    from (
      select {% for name in ours %}{{ name }} as k{{ loop.index }}{{ ',' if not loop.last }} {% endfor %}
      from {{ model }}
      where {{ ours | join(' is not null and ') }} is not null
    ) dex_child
    left join (
      select {% for name in theirs %}{{ name }} as k{{ loop.index }}, {% endfor %}count(*) as n
      from {{ to }}
      group by {{ theirs | join(', ') }}
    ) dex_parent
      on {% for _ in ours %}dex_child.k{{ loop.index }} = dex_parent.k{{ loop.index }}{{ ' and ' if not loop.last }}{% endfor %}
  ) dex_counts
  where multiplied_rows > 0
    or orphan_rows > {{ dex._coerce(tolerance, 'fraction', '`tolerance` of dex.join_integrity') }} * child_rows
{% endmacro %}
