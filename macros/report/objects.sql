{#- The report of `inventory` and `profile`. -#}
{% macro _object_blocks(run, objects) %}
  {% set profiled = objects | selectattr('profiled_at') | list %}
  {% set rows = [['object', 'kind', 'rows', 'columns'] + (['grain', 'PII'] if profiled else ['score'])] %}
  {% for object in objects %}
    {% set pii = object.columns | selectattr('pii') | rejectattr('pii.waived')
      | selectattr('pii.confidence', '>=', run.settings.pii_blocking_confidence) | map(attribute='name') | list %}
    {% do rows.append([
      object.schema ~ '.' ~ object.name, object.kind, dex._count(object.row_count, object.row_count_exact),
      object.column_count,
    ] + ([dex._grain_phrase(object), dex._some(pii, 2)] if profiled else ['%.2f' | format(dex._round(object.score, 2))])) %}
  {% endfor %}

  {% set blocks = [{'text': dex._plural(objects | length, 'object') ~ ', ' ~ profiled | length
    ~ ' profiled. A ~ marks an estimate and a ? an unknown.'}] %}
  {% if objects %}{% do blocks.append({'table': rows}) %}{% endif %}
  {% if run.options.select or profiled | length <= 3 %}
    {% for object in profiled %}{% do blocks.extend(dex._column_blocks(object)) %}{% endfor %}
  {% else %}
    {% do blocks.append({'text': 'To see every column of an object, name it in `select`.'}) %}
  {% endif %}
  {% do return(blocks) %}
{% endmacro %}


{% macro _grain_phrase(object) %}
  {% do return(object.grain | join(' + ') if object.grain else 'none' if object.profiled_at else 'not profiled') %}
{% endmacro %}


{% macro _column_blocks(object) %}
  {% set rows = [['column', 'type', 'null', 'distinct', 'range', 'PII']] %}
  {% for column in object.columns %}
    {% do rows.append([
      column.name, column.data_type | truncate(30, true), dex._percent(column.null_fraction),
      dex._count(column.distinct_count, column.distinct_exact),
      'withheld' if column.get('range_withheld') else 'too few values' if column.non_null_count and column.min is none
        and dex._may_show_range(dict(column, non_null_count=none)) else '' if column.min is none else column.min ~ ' to ' ~ column.max,
      column.pii.category ~ ' ' ~ column.pii.confidence ~ (' (waived)' if column.pii.waived else '') if column.pii else '',
    ]) %}
  {% endfor %}
  {% do return([{'heading': object.schema ~ '.' ~ object.name}, {'text': object.key_search.summary}, {'table': rows}]) %}
{% endmacro %}
