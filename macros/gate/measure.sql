{#- The envelope of `check`, or without Python that of `profile`. -#}
{% macro _measure_project() %}
  {% if adapter.dex is defined %}
    {% set envelope = adapter.dex('check', {}, none) %}
  {% else %}
    {% set run = dex._start('profile', {}, dex._var_scopes()) %}
    {% set catalog = dex._mask_names(dex._catalog(run)) %}
    {% set objects = dex._inventory(run, catalog) %}
    {% do dex._profile_all(run, dex._affordable_profiles(run, objects), catalog) %}
    {% do dex._report_objects(run, objects) %}
    {% do run.findings.append(dex._finding('not_run', 'info', 'dex', 'Joins, rows, contracts and mutants were not run.',
      'They need the Python layer. ' ~ dex._install_advice('check'))) %}
    {% set envelope = dex._envelope(run, {'objects': objects}) %}
  {% endif %}
  {% if envelope.data.get('cost', {}).get('left_out') %}
    {% do envelope.findings.append(dex._finding('not_run', 'error', 'dex',
      'Left out for cost: ' ~ dex._some(envelope.data.cost.left_out) ~ '.',
      'Set the variable dex_budget to ' ~ envelope.data.cost.estimate ~ '.' if envelope.data.cost.command
        else 'Raise the variable dex_max_bytes.')) %}
  {% elif envelope.status == 'error' %}
    {% do envelope.findings.append(dex._finding('not_run', 'error', 'dex', envelope.notes[-1], 'Remove that cause, and build again.')) %}
  {% endif %}
  {% for finding in envelope.findings if not finding.waived and finding.new and (finding.severity == 'error' or finding.rule == 'not_run') %}
    {% do dex._progress(finding.rule ~ ' in ' ~ dex._short_name(finding.node) ~ ': ' ~ finding.message) %}
  {% endfor %}
  {% for note in envelope.notes %}{% do dex._progress(note) %}{% endfor %}
  {% do return(envelope) %}
{% endmacro %}


{#- Each record is its table's name, then its values in the order of `_table_layouts`. -#}
{% macro _records(envelope) %}
  {% set records = [] %}
  {% for o in envelope.data.objects %}
    {% do records.append(['objects', o.id, o.node, o.kind, o.row_count, o.row_count_exact, o.column_count,
      o.grain and o.grain | join(', '), o.grain_source, o.profiled_at]) %}
    {% for c in o.columns %}
      {% do records.append(['columns', o.id, c.name, c.data_type, c.null_fraction, c.distinct_count, c.distinct_exact]
        + ([c.pii.category, c.pii.confidence, c.pii.waived] if c.pii else [])) %}
    {% endfor %}
    {% for k in o.key_evidence %}
      {% set proven = k.status == 'reported' %}
      {% do records.append(['keys', o.id, k.columns | join(', '), proven, proven and k.columns == o.grain, k.reason]) %}
    {% endfor %}
  {% endfor %}
  {% for j in envelope.data.get('joins', []) %}
    {% do records.append(['joins', j.child, j.columns | join(', '), j.parent, j.parent_columns | join(', '), j.kind,
      j.confidence, j.orphan_count, j.orphan_fraction]) %}
  {% endfor %}
  {% for f in envelope.findings %}
    {% do records.append(['findings', f.rule, f.severity, f.node, f.column, f.message, f.fix, f.exact, f.waived, f.new]) %}
  {% endfor %}
  {% for tested in envelope.data.get('last_mutation', []) %}
    {% for m in tested.mutants %}
      {% do records.append(['mutants', tested.node, m.id, m.operator, m.description, m.line, m.status,
        m.killed_by | join(', ') or none, m.equivalence, tested.measured_at]) %}
    {% endfor %}
  {% endfor %}
  {% do return(records) %}
{% endmacro %}
