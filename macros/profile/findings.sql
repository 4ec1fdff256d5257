{#- The rules that macros raise, as {name: [usual severity, whether it skews numbers, entry in docs/rules.md]}. Python declares its own. -#}
{% macro _own_rules() %}
  {% do return({
    'empty_object': ['warn', true, "The object has no rows, so every test on it passes and every inner join to it is empty. Check the load or filter that fills it. From `inventory` this rests on the catalog's estimate."],
    'unreadable_object': ['error', false, "A query on the object failed, so nothing is known about it. The message gives the kind of error only, since its text can quote a cell. Rebuild the object, grant access, or `exclude` it. A BigQuery table that requires a partition filter is reported here without being queried."],
    'near_unique_key': ['error', true, "The intended id repeats or is null in a few rows, and every join on it multiplies or loses those. A warning if it is not the table's own id. Remove the repeats where they enter, and test the id."],
    'no_grain': ['info', false, "No key was proven, so nothing says what one row is. `key_evidence` shows what was tried. Remove duplicates, or add the column that tells rows apart."],
    'mixed_key_shapes': ['warn', false, "A string key holds two formats, such as numbers and hashes. A cast to a number loses rows, and a join written for one format misses the other. Keep the key as text and handle each format."],
    'non_finite_values': ['warn', true, "A float column holds NaN or an infinity, which spoils any sum or average. Turn them into nulls where they enter."],
    'pii': ['warn', false, "The column probably holds personal data, and is not [tagged](settings.md#declared-pii). Info while it holds no value. Tag, drop or hash it, or waive the flag."],
    'not_run': ['info', false, "In `dex_findings`: a part of the check was skipped, so its silence means nothing. Install the Python layer. It is an error where a budget, a privilege or a failure was the cause."],
  }) %}
{% endmacro %}


{% macro _finding(rule, severity, node, message, fix, column=none, exact=true) %}
  {% do return({
    'rule': rule, 'severity': severity, 'node': node, 'column': column,
    'message': message, 'fix': fix, 'exact': exact, 'waived': none,
    'new': true, 'cause': rule ~ ':' ~ node ~ ('.' ~ column | lower if column else ''),
  }) %}
{% endmacro %}


{#- Add the findings that follow from objects as they stand, measured or only listed. -#}
{% macro _report_objects(run, objects) %}
  {% do dex._note_withheld_ranges(run, objects) %}
  {% do dex._note_masked_names(run, objects) %}
  {% for object in objects %}
    {% set node = object.node or object.id %}
    {% if object.error %}
      {% do run.findings.append(dex._finding('unreadable_object', 'error', node, 'It cannot be read: ' ~ object.error ~ '.',
        ('Raise `max_columns`' if object.column_count > run.settings.max_columns else 'Rebuild it or grant access to it')
          ~ ', or leave it out with `exclude`.')) %}
    {% elif object.row_count == 0 %}
      {% do run.findings.append(dex._finding('empty_object', 'warn', node, 'It has no rows.',
        'Check the load or the filter that fills it, or drop it.', exact=object.row_count_exact)) %}
    {% elif object.key_defect %}
      {% do run.findings.append(dex._near_unique_key(node, object)) %}
    {% elif object.profiled_at and not object.candidate_keys %}
      {% do run.findings.append(dex._finding('no_grain', 'info', node, object.key_search.summary,
        'Decide what one row stands for, then remove duplicates or add the column that tells rows apart.')) %}
    {% endif %}
    {% for column in object.columns if object.profiled_at and (column.pii or column.key_shapes or column.non_finite_count) %}
      {% do run.findings.extend([
        dex._pii_finding(run.settings, node, column), dex._mixed_key_shapes(run.settings, node, column),
        dex._non_finite_values(node, column)] | select) %}
    {% endfor %}
  {% endfor %}
{% endmacro %}


{% macro _near_unique_key(node, object) %}
  {% set column = object.columns | selectattr('name', '==', object.key_defect) | first %}
  {% set extra, nulls = column.non_null_count - column.distinct_count, object.row_count - column.non_null_count %}
  {% set faults = [extra and dex._plural(extra, 'row') ~ ' too many', nulls and dex._plural(nulls, 'row') ~ ' with no id'] | select %}
  {% do return(dex._finding('near_unique_key', 'error' if column.role == 'own_id' else 'warn', node,
    'It is ' ~ dex._percent(column.distinct_count / object.row_count) ~ ' unique, with ' ~ dex._plural(column.distinct_count, 'distinct value')
      ~ ' in ' ~ dex._plural(object.row_count, 'row') ~ ': ' ~ faults | join(' and ') ~ '.',
    'Remove the repeats where they enter, since every join on this id multiplies them, then add unique and not_null tests.',
    column.name)) %}
{% endmacro %}


{% macro _pii_finding(settings, node, column) %}
  {% set flag = column.pii %}
  {% if not flag or flag.get('declared') or (flag.confidence < settings.pii_blocking_confidence and not flag.waived) %}{% do return(none) %}{% endif %}
  {% do return(dex._finding('pii', 'info' if column.non_null_count == 0 else 'warn', node,
    'Likely ' ~ flag.category | replace('_', ' ') ~ ' (' ~ flag.confidence ~ '), by '
      ~ ('the shape of its values.' if flag.basis == 'shape' else 'its name.') ~ (' It holds no value yet.' if column.non_null_count == 0 else ''),
    'Tag it as PII, drop or hash it, or waive `pii` on it with a reason.', column.name, exact=false)) %}
{% endmacro %}


{% macro _mixed_key_shapes(settings, node, column) %}
  {% set groups, shapes = {}, column.key_shapes or {} %}
  {% for share in shapes.values() | sort | reverse if share >= settings.mixed_shape_fraction %}
    {% for shape in shapes if shapes[shape] == share %}{% do groups.update({shape: dex._percent(share) ~ ' ' ~ shape}) %}{% endfor %}
  {% endfor %}
  {% if groups | length < 2 %}{% do return(none) %}{% endif %}
  {% do return(dex._finding('mixed_key_shapes', 'warn', node,
    'The key mixes ' ~ groups.values() | join(' with ') ~ ' values. ' ~ ('A cast to a number fails on or loses the other rows.'
      if 'numeric' in groups else 'A join or filter written for one format misses the other.'),
    'Keep the key as text, and check that every join handles each format.', column.name)) %}
{% endmacro %}


{% macro _non_finite_values(node, column) %}
  {% if not column.non_finite_count %}{% do return(none) %}{% endif %}
  {% do return(dex._finding('non_finite_values', 'warn', node,
    'It holds NaN or infinities in ' ~ dex._plural(column.non_finite_count, 'row') ~ ', which spoil any sum or average.',
    'Turn them into nulls where they enter, and look for a division by zero.', column.name)) %}
{% endmacro %}
