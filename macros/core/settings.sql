{#- The settings that macros use, as {name: [kind, default, meaning]}. Python declares its own. -#}
{% macro _defaults() %}
  {% do return({
    'waivers': ['entries', [], 'See [Waivers](#waivers).'],
    'pii_patterns': ['entries', [], 'More PII names: whole words in any case style, `|` between alternatives and `*` for anything. `confidence` defaults to 0.8.'],
    'pii_blocking_confidence': ['fraction', 0.5, 'From here a flag is a finding. Any flag hides the range.'],
    'shape_rows': ['count', 1000, 'Rows whose shapes are matched. Enough for a fraction, and cheap.'],
    'shape_match_fraction': ['fraction', 0.3, "The share of values that must have a PII shape. A mixed contact column still counts, while the tenth of all numbers that pass a card's check digit does not."],
    'inner_match_fraction': ['fraction', 0.01, 'The share of free texts or JSON values that must hold an email, a phone number or a card number.'],
    'tiny_vocabulary': ['count', 10, 'So few distinct values, each ten times on average, are labels and not places or people.'],
    'max_columns': ['count', 10000, 'A wider object is one `unreadable_object` finding, and its columns are not read. BigQuery allows no more.'],
    'columns_per_query': ['count', 50, "Keeps a statement within every engine's limits."],
    'exact_below_rows': ['number', 10000, 'Up to this size, exact distinct counts cost less than a second statement.'],
    'recount_from': ['fraction', 0.75, 'A column estimated this close to unique is recounted. Estimates can be a quarter off.'],
    'max_recounts': ['count', 8, 'Columns recounted exactly, best first.'],
    'nearly_unique': ['fraction', 0.9, 'Almost any partner would complete such a column, so the pair proves nothing.'],
    'small_table_rows': ['number', 100, 'Below this, ratios mean little, so no combination is excluded.'],
    'tiny_table_rows': ['count', 30, 'In fewer rows, a label or a date that is unique is no key unless it is the grain.'],
    'distinct_slack': ['number', 1.25, 'Allowance for each estimated count when combinations are pruned.'],
    'max_key_members': ['count', 12, 'Columns that may be part of a composite key, best first.'],
    'refute_rows': ['count', 20000, 'The slice in which a duplicate disproves a key.'],
    'max_refutations': ['count', 30, 'Combinations of each width tried on that slice.'],
    'max_key_probes': ['count', 6, 'Combinations of one object that get a full scan.'],
    'large_table_rows': ['count', 500000, 'Above this, full probes go one at a time and stop at the first key.'],
    'mixed_shape_fraction': ['fraction', 0.05, 'A smaller group in a string key is taken for chance.'],
    'metered': ['flag', none, 'Whether scans need a [budget](commands.md#cost). By default the warehouse decides.'],
    'assumed_rows': ['count', 1000000, 'The size at which an object with no row count is priced until it is counted.'],
    'ranking_hints': ['list', [], "Parts of `schema.name`, with `*` for anything, that lift an object's score halfway to 1."],
    'models': ['flag', false, "Enables the [package's own tables](ci.md#dbt-build-as-the-gate)."],
    'budget': ['number', none, 'The `budget` of any command or test that is given none.'],
    'max_bytes': ['number', none, 'The most bytes that BigQuery may bill for one command or test. See [its cost](warehouses.md#bigquerys-bytes).'],
  }) %}
{% endmacro %}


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
  {% for name, (kind, default, _) in defaults.items() %}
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
