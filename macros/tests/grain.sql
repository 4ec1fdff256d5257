{#- Fails when `columns` repeat or hold a null. -#}
{% test grain(model, columns=none, column_name=none) %}
  {{ return(adapter.dispatch('test_grain', 'dex')(model, columns, column_name)) }}
{% endtest %}


{% macro default__test_grain(model, columns, column_name) %}
  {% set key = dex._test_columns(columns or column_name, '`columns` of dex.grain') %}
  select * from (
    select
      {{ dex._count_if('n > 1') }} as repeated_keys,
      sum(n - 1) as rows_too_many,
      sum(case when has_null = 1 then n else 0 end) as rows_with_null
    from (
      select count(*) as n, max(case when {{ key | join(' is null or ') }} is null then 1 else 0 end) as has_null
      from {{ model }}
      group by {{ key | join(', ') }}
    ) dex_keys
  ) dex_counts
  where repeated_keys > 0 or rows_with_null > 0
{% endmacro %}
