{#- Fails when a column's total differs from that of `to_column` in the relation that it aggregates.
    The default tolerance allows for the rounding of floats. The totals are not shown. -#}
{% test reconciles(model, to, column_name=none, column=none, to_column=none, to_where=none, tolerance=0.000000001) %}
  {{ return(adapter.dispatch('test_reconciles', 'dex')(model, to, column_name, column, to_column, to_where, tolerance)) }}
{% endtest %}


{% macro default__test_reconciles(model, to, column_name, column, to_column, to_where, tolerance) %}
  {% set ours = dex._test_columns([column or column_name] | select | list, '`column` of dex.reconciles')[0] %}
  select model_rows, other_rows
  from (select count(*) as model_rows, coalesce(sum({{ ours }}), 0) as total from {{ model }}) dex_model
  cross join (
    select count(*) as other_rows, coalesce(sum({{ to_column or ours }}), 0) as total
    from {{ to }}
    {{ 'where ' ~ to_where if to_where }}
  ) dex_other
  where abs(dex_model.total - dex_other.total)
    > {{ dex._coerce(tolerance, 'fraction', '`tolerance` of dex.reconciles') }} * abs(dex_other.total)
{% endmacro %}
