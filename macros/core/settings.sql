{#- `scopes` are `vars` mappings, weakest first. Each may hold `dex: {name: x}` and `dex_name: x`. -#}
{% macro _settings(scopes) %}
  {% set defaults, given = dex._defaults(), {} %}
  {% set known = defaults | list + dex._python_settings() %}
  {% for scope in scopes %}
    {% set nested = dex._coerce(scope.get('dex') or {}, 'mapping', 'The variable `dex`') %}
    {% do dex._refuse_unknown(nested, known, 'dex setting') %}
    {% do given.update(nested) %}
    {% for name, value in scope.items() if name is string and name.startswith('dex_') %}
      {# A project may have `dex_` variables of its own, so only a near miss is refused. #}
      {% if name[4:] in known or dex._did_you_mean(name[4:], known, 0.7) %}
        {% do dex._refuse_unknown([name[4:]], known, 'dex setting') %}
        {% do given.update({name[4:]: value}) %}
      {% endif %}
    {% endfor %}
  {% endfor %}

  {% set settings = {} %}
  {% for name, (kind, default) in defaults.items() %}
    {# dbt leaves the Jinja in a variable unrendered until it is read. #}
    {% set value = render(given[name]) if given.get(name) is string and '{{' in given[name] else given.get(name) %}
    {% do settings.update({name: default if value is none else dex._coerce(value, kind, 'The setting `' ~ name ~ '`')}) %}
  {% endfor %}
  {% do return(settings) %}
{% endmacro %}


{% macro _var_scopes() %}
  {% if adapter.config is not defined %}
    {# dbt 2 cannot list a project's variables, so each is asked for by name. #}
    {% set scope = {'dex': var('dex', {})} %}
    {% for name in dex._defaults() if var.has_var('dex_' ~ name) %}{% do scope.update({'dex_' ~ name: var('dex_' ~ name)}) %}{% endfor %}
    {% do return([scope, invocation_args_dict.get('vars') or {}]) %}
  {% endif %}
  {% set project_vars = adapter.config.vars.to_dict() %}
  {% set own = project_vars.get(adapter.config.project_name) %}
  {% do return([project_vars, own if own is mapping else {}, adapter.config.cli_vars]) %}
{% endmacro %}


{#- The state of `inventory` or `profile` without Python, which macros add findings and notes to. -#}
{% macro _start(command, given, scopes) %}
  {% set table = {
    'schemas': ['list', []], 'select': ['selector', []], 'exclude': ['selector', []], 'selector': ['text', none],
    'budget': ['number', none],
    'format': [['text', 'markdown', 'json', 'sarif', 'github'], 'text'],
    'fail_on': [['never', 'error', 'warn', 'info'], 'never'], 'output': ['text', none],
  } %}
  {% if command == 'inventory' %}{% do table.pop('budget') %}{% endif %}
  {% do dex._refuse_unknown(given, table, 'option of dex_' ~ command) %}
  {% set options, stated, settings = {}, {}, dex._settings(scopes) %}
  {% for name, (kind, default) in table.items() %}
    {% do options.update({name: default if given.get(name) is none else dex._coerce(given[name], kind, 'The option `' ~ name ~ '`')}) %}
    {% if options[name] != default %}{% do stated.update({name: options[name]}) %}{% endif %}
  {% endfor %}
  {% do return({
    'command': command, 'options': options, 'stated': stated, 'settings': settings, 'selectors_vetted': false,
    'waivers': dex._waivers(settings), 'findings': [], 'notes': [], 'cost': dex._new_ledger(options, settings),
  }) %}
{% endmacro %}
