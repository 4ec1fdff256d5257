{#- Run a command from `dbt run-operation`: in Python when it is installed, else in Jinja alone. -#}
{% macro _operation(command, given) %}
  {% if not execute %}{% do return(none) %}{% endif %}
  {% if adapter.dex is defined %}
    {% do return(adapter.dex(command, given, print)) %}
  {% endif %}
  {% if command not in ['inventory', 'profile'] %}{% do dex._needs_python('dex_' ~ command, command) %}{% endif %}

  {% set run = dex._start(command, given, dex._var_scopes()) %}
  {% if run.options.selector %}{% do dex._needs_python('The option `selector`', command) %}{% endif %}
  {% if run.options.output %}{% do dex._needs_python('The option `output`', command) %}{% endif %}
  {% if run.options.format in ['sarif', 'github'] %}{% do dex._needs_python('`format: ' ~ run.options.format ~ '`', command) %}{% endif %}
  {% set catalog = dex._mask_names(dex._catalog(run)) %}
  {% set objects = dex._inventory(run, catalog) %}
  {% if command == 'profile' %}{% do dex._profile_all(run, dex._affordable_profiles(run, objects), catalog) %}{% endif %}
  {% do dex._report_objects(run, objects) %}
  {% set envelope = dex._envelope(run, {'objects': objects}) %}
  {% do print(dex._render(envelope, dex._object_blocks(run, objects), run.options.format)) %}

  {% set levels = ['never', 'error', 'warn', 'info'] %}
  {% set failing = envelope.findings | rejectattr('waived') | selectattr('severity', 'in', levels[:levels.index(run.options.fail_on) + 1]) | list %}
  {% if failing %}{% do dex._fail(dex._plural(failing | length, 'finding') ~ ' at or above `fail_on: ' ~ run.options.fail_on ~ '`.') %}{% endif %}
{% endmacro %}


{% macro _needs_python(what, command) %}
  {% do dex._fail(what ~ ' needs the Python layer of dbt-dex. ' ~ dex._install_advice(command)) %}
{% endmacro %}


{#- dbt 2 loads no plugin, and an adapter installed beside it would overwrite its program. -#}
{% macro _install_advice(command) %}
  {% if not dex._is_dbt_2() %}
    {% do return('Install it in the environment that runs dbt, from the copy that `dbt deps` fetched: pip install ./dbt_packages/dex') %}
  {% endif %}
  {% set package = 'dbt-' ~ target.type %}
  {% do return('dbt 2 loads no plugin, so install the command line in an environment of its own: `uv tool install ./dbt_packages/dex --with '
    ~ package ~ '`, or `pipx install ./dbt_packages/dex && pipx inject dbt-dex ' ~ package ~ '`. Then run `dbt-dex ' ~ command ~ '`.') %}
{% endmacro %}


{#- dbt 2 would print it to stdout even under `--quiet`. -#}
{% macro _progress(message) %}
  {% do log('dex: ' ~ message, info=not (dex._is_dbt_2() and invocation_args_dict.get('quiet'))) %}
{% endmacro %}
