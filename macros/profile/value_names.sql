{#- Without Python: show the third column of a model as `?3` if its name may be a cell's value, as a
    pivot's are. That is a name with a part that nobody wrote in the model or above it. Where there
    is no sign of a pivot or of a macro that queries, it takes a whole view of what is above to say so. -#}
{% macro _mask_names(catalog) %}
  {% set listed, loaded, texts = {}, [], {} %}
  {% for object in catalog %}
    {% do listed.update(dict.fromkeys(object.nodes)) %}
    {% if not dex._is_built(object) %}{% do loaded.extend(object.columns | map(attribute='name') | list) %}{% endif %}
  {% endfor %}
  {% set parents = {} %}
  {% for id, node in graph.nodes.items() %}{% do parents.update({id: node.get('depends_on', {}).get('nodes') or []}) %}{% endfor %}
  {% set common = dict.fromkeys(dex._parts((loaded | join(' ')) ~ ' ' ~ dex._var_scopes()
    ~ ' dbt scd id updated at valid from to is deleted count star column')) %}
  {% for object in catalog if dex._is_built(object) %}
    {% set doubtful = dex._unwritten(object.columns, common) %}
    {% set above = dex._reach([object.node], parents, '+') + [object.node] if doubtful else [] %}
    {% set found = namespace(columns=doubtful, reads_rows=false, is_whole=true) %}
    {% for id in above | unique %}
      {% if id not in texts %}{% do texts.update({id: dex._written_in(id)}) %}{% endif %}
      {% set found.columns = dex._unwritten(found.columns, texts[id].parts, common) %}
      {% set found.reads_rows = found.reads_rows or texts[id].reads_rows %}
      {% set found.is_whole = found.is_whole and texts[id].is_whole and (id in listed or parents.get(id)) %}
    {% endfor %}
    {% set parts = dict(common) %}
    {% for id in (above if found.columns else []) %}{% do parts.update(texts[id].parts) %}{% endfor %}
    {% for column in dex._unwritten(found.columns, parts) if found.reads_rows or found.is_whole %}
      {% do column.update({'name': '?' ~ ((object.columns | map(attribute='name') | list).index(column.name) + 1)}) %}
    {% endfor %}
  {% endfor %}
  {% do return(catalog) %}
{% endmacro %}


{% macro _parts(text) %}
  {% do return(modules.re.findall('[^\\W_]+', text | lower)) %}
{% endmacro %}


{% macro _unwritten(columns, parts, more={}) %}
  {% set found = [] %}
  {% for column in columns if dex._parts(column.name) | reject('in', parts) | reject('in', more) | list %}
    {% do found.append(column) %}
  {% endfor %}
  {% do return(found) %}
{% endmacro %}


{#- What people wrote of a node, in its file, its YAML and its macros. dbt 2 shows no macro's text. -#}
{% macro _written_in(id) %}
  {% set node = graph.nodes.get(id) or graph.sources.get(id) or {} %}
  {% set texts, unread = [node.get('raw_code') or ''], [] %}
  {% set macros = dict.fromkeys(node.get('depends_on', {}).get('macros') or []) %}
  {% set seen = {} %}
  {% for depth in range(12) %}
    {% for key in macros | reject('in', seen) | list %}
      {% do seen.update({key: true}) %}
      {% set package, name = key.split('.')[1], key.split('.')[-1] %}
      {% set found = context.get(package, {}).get(name) if context is defined and not dex._is_dbt_2() else none %}
      {% if found and found.macro is defined %}
        {% do texts.append(found.macro.macro_sql) %}
        {% do macros.update(dict.fromkeys(found.macro.depends_on.macros)) %}
      {% elif not package.startswith('dbt') or package == 'dbt_utils' %}
        {% do unread.append(key) %}
      {% endif %}
    {% endfor %}
  {% endfor %}
  {% set text = texts | join(' ') %}
  {% set queries = modules.re.search('(?i)\\b(pivot\\w*|crosstab|run_query|load_result|get_column_values|adapter\\.execute)\\b', text) %}
  {% do return({
    'parts': dict.fromkeys(dex._parts(text ~ ' ' ~ (node.get('columns') or {}) | join(' ') ~ ' ' ~ node.get('config'))),
    'reads_rows': queries or (unread and modules.re.search('\\{%-?\\s*for\\b', text)),
    'is_whole': not unread and not modules.re.search('(?i)\\b(read_\\w+|unnest|var)\\s*\\(', text),
  }) %}
{% endmacro %}


{% macro _masked_columns(object) %}
  {% set found = [] %}
  {% for column in object.columns if dex._is_built(object) and modules.re.search('^[?]\\d+$', column.name) %}
    {% do found.append(column) %}
  {% endfor %}
  {% do return(found) %}
{% endmacro %}


{% macro _note_masked_names(run, objects) %}
  {% set names, unmeasured = [], [] %}
  {% for object in objects if dex._masked_columns(object) %}
    {% do names.append(object.name) %}
    {% if object.profiled_at and dex._masked_columns(object)[0].non_null_count is none %}{% do unmeasured.append(object.name) %}{% endif %}
  {% endfor %}
  {% if names %}
    {% do run.notes.append('A column whose name may be a value from the data is shown by its place, as in `?3`: ' ~ dex._some(names) ~ '.'
      ~ (' Measuring such a column needs the Python layer.' if unmeasured else '')) %}
  {% endif %}
{% endmacro %}
