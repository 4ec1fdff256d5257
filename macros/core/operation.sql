{#- Run a command from `dbt run-operation`: in Python when it is installed, else in Jinja alone. -#}
{% macro _operation(command, given) %}
  {% if not execute %}{% do return(none) %}{% endif %}
  {% if adapter.dex is defined %}
    {% do return(adapter.dex(command, given, print)) %}
  {% endif %}
  {% if command not in ['inventory', 'profile'] %}{% do dex._needs_python('dex_' ~ command) %}{% endif %}

  {% set run = dex._start(command, given, dex._var_scopes()) %}
  {% if run.options.selector %}{% do dex._needs_python('The option `selector`') %}{% endif %}
  {% if run.options.output %}{% do dex._needs_python('The option `output`') %}{% endif %}
  {% if run.options.format in ['sarif', 'github'] %}{% do dex._needs_python('`format: ' ~ run.options.format ~ '`') %}{% endif %}
  {% set catalog = dex._catalog(run) %}
  {% set objects = dex._inventory(run, catalog) %}
  {% if command == 'profile' %}{% do dex._profile_all(run, dex._affordable_profiles(run, objects), catalog) %}{% endif %}
  {% do dex._report_objects(run, objects) %}
  {% set envelope = dex._envelope(run, {'objects': objects}) %}
  {% do print(dex._render(envelope, dex._object_blocks(run, objects), run.options.format)) %}

  {% set levels = ['never', 'error', 'warn', 'info'] %}
  {% set failing = envelope.findings | rejectattr('waived') | selectattr('severity', 'in', levels[:levels.index(run.options.fail_on) + 1]) | list %}
  {% if failing %}{% do dex._fail(dex._plural(failing | length, 'finding') ~ ' at or above `fail_on: ' ~ run.options.fail_on ~ '`.') %}{% endif %}
{% endmacro %}


{% macro _needs_python(what) %}
  {% do dex._fail(what ~ ' needs the Python layer of dbt-dex. Install it in the environment that'
    ~ ' runs dbt, from the copy that `dbt deps` fetched: pip install ./dbt_packages/dex') %}
{% endmacro %}


{% macro _progress(message) %}
  {% do log('dex: ' ~ message, info=true) %}
{% endmacro %}
