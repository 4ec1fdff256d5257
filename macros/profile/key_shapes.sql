{#- Set `key_shapes`, {shape: fraction of values}, on the string columns that serve as keys. -#}
{% macro _measure_key_shapes(object, relation) %}
  {% set warehouse, aggregates, columns = dex._warehouse(), {}, [] %}
  {% set in_keys = [object.key_defect] %}
  {% for key in object.candidate_keys %}{% do in_keys.extend(key) %}{% endfor %}
  {% for column in object.columns if warehouse.matches and column.family == 'string' and column.non_null_count
      and (column.name in (object.grain or []) or (column.name in in_keys and column.role in dex._roles()[:5])) %}
    {% set name = warehouse.as_text.format(dex._quote(column.name, warehouse)) %}
    {% set numeric = warehouse.matches.format(name, '-?[0-9]+') %}
    {% set hex = warehouse.matches.format(name, '[0-9a-fA-F]{8,}') ~ ' and not ' ~ numeric %}
    {% do columns.append(column) %}
    {% do aggregates.update({
      (column.name, 'numeric'): dex._count_if(numeric),
      (column.name, 'UUID'): dex._count_if(warehouse.matches.format(name, '[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}')),
      (column.name, 'hex'): dex._count_if(hex),
      (column.name, 'shortest'): 'min(case when ' ~ hex ~ ' then length(' ~ name ~ ') end)',
      (column.name, 'longest'): 'max(case when ' ~ hex ~ ' then length(' ~ name ~ ') end)',
    }) %}
  {% endfor %}

  {% set result = dex._measure(aggregates, relation) %}
  {% for column in columns %}
    {% set length = result[column.name, 'shortest'] | int if result[column.name, 'shortest'] == result[column.name, 'longest'] else 0 %}
    {% set digest = {32: 'md5', 40: 'sha1', 64: 'sha256'}.get(length) %}
    {% set counts = {
      'numeric': result[column.name, 'numeric'] | int, 'UUID': result[column.name, 'UUID'] | int,
      'hexadecimal' ~ (' (' ~ digest ~ '-shaped)' if digest else ''): result[column.name, 'hex'] | int} %}
    {% do counts.update({'other': column.non_null_count - counts.values() | sum}) %}
    {% do column.update({'key_shapes': {}}) %}
    {% for shape, count in counts.items() if count %}{% do column.key_shapes.update({shape: count / column.non_null_count}) %}{% endfor %}
  {% endfor %}
{% endmacro %}
