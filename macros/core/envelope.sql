{% macro _version() %}
  {% do return('0.2.0') %}
{% endmacro %}


{#- The result of a command without Python: findings waived and ranked, and everything checked for leaks. -#}
{% macro _envelope(run, data) %}
  {% set data = dict(data, cost=dex._cost_report(run, run.stated)) if run.cost.estimate else data %}
  {% do dex._note_stray_waivers(run) %}
  {% set ranked = [] %}
  {% for finding in run.findings %}
    {% set reason = dex._waived(run, finding.rule, finding.node, finding.column) %}
    {% do ranked.append([
      [reason is not none, ['error', 'warn', 'info'].index(finding.severity), finding.rule, finding.node],
      dict(finding, waived=reason)]) %}
  {% endfor %}
  {% set findings = ranked | sort(attribute='0') | map(attribute=1) | list %}
  {% set envelope = {
    'schema_version': 1, 'command': run.command,
    'status': 'findings' if findings | rejectattr('waived') | list else 'ok',
    'data': data, 'findings': findings, 'notes': run.notes | unique | list,
  } %}
  {% do dex._check_output(envelope.data, envelope) %}
  {% do return(envelope) %}
{% endmacro %}


{#- The last check before anything is printed or stored. It stops the command and masks nothing. -#}
{% macro _check_output(data, whole) %}
  {% for object in data.get('objects', []) %}
    {% for column in object.columns if (column.min is not none or column.max is not none)
        and not dex._may_show_range(column) %}
      {% do dex._fail('Stopped before any output: the result holds a value of ' ~ object.id ~ '.'
        ~ column.name ~ ', which may show none. Please report this as a bug in dbt-dex.') %}
    {% endfor %}
  {% endfor %}
  {% set text = tojson(whole) %}
  {% for kind, pattern in {
    'a private key': '-----BEGIN [A-Z ]*PRIVATE KEY',
    'a URL with a password': '://[^/\\s:@"]+:[^/\\s@"]+@',
    'a cloud access key': 'AKIA[0-9A-Z]{16}',
    'an access token': 'gh[pousr]_[A-Za-z0-9]{36}|xox[abpr]-[0-9A-Za-z-]{20}|dapi[0-9a-f]{32}',
  }.items() if modules.re.search(pattern, text) %}
    {% do dex._fail('Stopped before any output: the result holds ' ~ kind ~ '. Remove it from the'
      ~ ' name, description or waiver that holds it, or `exclude` that object.') %}
  {% endfor %}
{% endmacro %}
