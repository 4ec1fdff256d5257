{% macro _may_show_range(column) %}
  {% do return(column.family in ['integer', 'decimal', 'float', 'date', 'timestamp', 'time']
    and not column.get('range_withheld') and (not column.pii or column.pii.waived is not none)) %}
{% endmacro %}


{#- Jinja cannot read SQL, so any column may hold the values of any column upstream. A node keeps its
    ranges only if `catalog` lists all that is upstream of it, with no unwaived flag. -#}
{% macro _withhold_ranges(run, objects, catalog) %}
  {% set clean, children, suspects = {}, {}, [] %}
  {% for object in catalog %}
    {% if object.columns and not object.columns | selectattr('pii') | rejectattr('pii.waived') | list %}
      {% do clean.update(dict.fromkeys(object.nodes)) %}
    {% endif %}
    {# A source may name the relation that a model builds. #}
    {% for id in object.nodes[1:] %}{% do children.setdefault(object.node, []).append(id) %}{% endfor %}
  {% endfor %}
  {% for id, node in graph.nodes.items() if node.resource_type in ['model', 'snapshot'] %}
    {% for parent in node.depends_on.nodes %}
      {% do children.setdefault(parent, []).append(id) %}
      {% if parent not in clean %}{% do suspects.append(id) %}{% endif %}
    {% endfor %}
  {% endfor %}
  {% set below = dict.fromkeys(dex._reach(suspects, children, '+')) %}
  {% for object in objects if object.node in below %}
    {% for column in object.columns if dex._may_show_range(column) and not dex._waived(run, 'pii', object.node, column.name) %}
      {% do column.update({'range_withheld': true}) %}
    {% endfor %}
  {% endfor %}
{% endmacro %}


{% macro _note_withheld_ranges(run, objects) %}
  {% set names = [] %}
  {% for object in objects if object.profiled_at %}
    {% for column in object.columns if column.get('range_withheld') and not column.pii %}
      {% do names.append(object.name ~ '.' ~ column.name) %}
    {% endfor %}
  {% endfor %}
  {% if names %}
    {% do run.notes.append('No range is shown where PII upstream may reach the column: ' ~ dex._some(names) ~ '.') %}
  {% endif %}
{% endmacro %}
