{#- Every command and its options. The operations and the CLI are both built from these tables.
    From the CLI, a static command neither connects nor imports dbt: it reads the file named. -#}

{% macro _commands() %}
  {% do return({
    'inventory': {
      'help': 'List what is in the warehouse, without scanning a table.',
      'fail_on': 'never', 'options': ['schemas', 'select', 'exclude']},
    'profile': {
      'help': 'Measure each table: size, grain, PII and defects.',
      'fail_on': 'never', 'options': ['schemas', 'select', 'exclude', 'budget']},
    'map': {
      'help': 'Rank and profile the warehouse, find its joins, and store the map.',
      'fail_on': 'never', 'options': ['schemas', 'select', 'exclude', 'full', 'verify', 'budget']},
    'drift': {
      'help': 'Compare the warehouse with the committed baseline.',
      'fail_on': 'error', 'options': ['schemas', 'select', 'exclude', 'accept', 'budget']},
    'diagram': {
      'help': 'Print the stored map as a Mermaid ER diagram.',
      'fail_on': 'never', 'options': ['full'], 'static': 'map'},
    'rows': {
      'help': 'Name the join that loses or multiplies rows.',
      'fail_on': 'error', 'options': ['select', 'exclude', 'budget']},
    'mutate': {
      'help': 'Plant one defect at a time, and see which tests complain.',
      'fail_on': 'error', 'options': ['select', 'exclude', 'engine', 'downstream', 'min_score', 'max_mutants',
                                      'shard', 'report', 'suggest_tests', 'allow_production', 'budget']},
    'plan': {
      'help': 'Tell what a change will break or destroy, with no warehouse.',
      'fail_on': 'warn', 'options': ['state', 'against', 'acknowledge', 'ignore_models'], 'static': 'manifest'},
    'snapshot': {
      'help': 'Save the compiled project as the baseline for plan.',
      'fail_on': 'never', 'options': ['state'], 'static': 'manifest'},
    'lineage': {
      'help': 'Write column-level lineage as DBML or Mermaid.',
      'fail_on': 'never', 'options': ['select', 'exclude', 'column', 'direction', 'language', 'query'], 'static': 'manifest'},
    'contracts': {
      'help': 'Check contracts and exposures against the SQL.',
      'fail_on': 'error', 'options': ['select', 'exclude'], 'static': 'manifest'},
    'check': {
      'help': 'Run map, rows and contracts, and end in one ranked list.',
      'fail_on': 'error', 'options': ['select', 'exclude', 'schemas', 'state', 'acknowledge', 'ignore_models', 'mutate',
                                      'engine', 'min_score', 'max_mutants', 'allow_production', 'budget']},
    'docs': {
      'help': "Put the findings into dbt's docs site, and write the HTML report.",
      'fail_on': 'never', 'options': ['select', 'exclude', 'site', 'blocks', 'budget']},
    'scaffold': {
      'help': 'Write what was proven back as YAML.',
      'fail_on': 'never', 'options': ['select', 'exclude', 'schemas', 'write', 'budget']},
  }) %}
{% endmacro %}


{#- A kind is a name that `_coerce` knows, or the list of valid choices. -#}
{% macro _option_table(command) %}
  {% set spec = dex._commands()[command] %}
  {% set table = {
    'schemas': {'kind': 'list', 'help': 'Schemas to read, each `schema` or `database.schema`.'},
    'select': {'kind': 'selector', 'help': "What to include, in dbt's selector syntax."},
    'exclude': {'kind': 'selector', 'help': "What to leave out, in dbt's selector syntax."},
    'full': {'kind': 'flag', 'help': 'Take everything, not only what ranks best.'},
    'verify': {'kind': 'flag', 'help': 'Measure the orphans of each join.'},
    'accept': {'kind': 'flag', 'help': 'Write the baseline from the warehouse as it is now.'},
    'budget': {'kind': 'number', 'help': 'The most cells (rows times columns) to read.'},
    'engine': {'kind': ['query', 'build'], 'default': 'query', 'help': 'Judge on the open connection, or under dbt build.'},
    'downstream': {'kind': 'flag', 'help': 'Also try survivors against the tests of the models downstream.'},
    'min_score': {'kind': 'fraction', 'help': 'Fail when a smaller share of all mutants is killed.'},
    'max_mutants': {'kind': 'count', 'help': 'The most mutants to try, spread over the operators.'},
    'shard': {'kind': 'text', 'help': 'Try only part k of n, written k/n.'},
    'report': {'kind': 'text', 'help': "Write a JSON report for Stryker's viewers to this file."},
    'suggest_tests': {'kind': 'text', 'help': 'Write tests that kill the survivors into this folder of the project.'},
    'allow_production': {'kind': 'flag', 'help': 'Run on a target that is named like production.'},
    'state': {'kind': 'text', 'help': "The folder of the baseline's manifest.json. Default: .dex/baseline."},
    'against': {'kind': 'text', 'help': 'A git ref to compile as the baseline.'},
    'acknowledge': {'kind': 'list', 'help': 'Models whose findings are accepted, one by one.'},
    'ignore_models': {'kind': 'list', 'help': 'Models whose findings do not count, one by one.'},
    'column': {'kind': 'text', 'help': 'Follow one column, written model.column.'},
    'direction': {'kind': ['both', 'upstream', 'downstream'], 'default': 'both', 'help': 'Which way to follow the column.'},
    'language': {'kind': ['dbml', 'mermaid'], 'default': 'dbml', 'help': 'What the text output is written in.'},
    'query': {'kind': 'flag', 'help': "Put each model's compiled SQL in the DBML."},
    'mutate': {'kind': 'flag', 'help': 'Also run mutation testing.'},
    'site': {'kind': 'text', 'help': 'The folder to write the site to.'},
    'blocks': {'kind': 'text', 'help': 'Also write the text as docs blocks to this Markdown file.'},
    'write': {'kind': 'flag', 'help': 'Change the files. Without it, only the diff is printed.'},
    'format': {'kind': ['text', 'markdown', 'json', 'sarif', 'github'], 'default': 'text', 'help': 'Output format.'},
    'fail_on': {'kind': ['never', 'error', 'warn', 'info'], 'default': spec.fail_on,
                'help': 'Exit 1 on a finding of this severity or worse.'},
    'output': {'kind': 'text', 'help': 'Also write the output to this file.'},
  } %}
  {% set options = {} %}
  {% for name in spec.options + ['format', 'fail_on', 'output'] %}
    {% do options.update({name: table[name]}) %}
  {% endfor %}
  {% do return(options) %}
{% endmacro %}


{% macro _options(command, given) %}
  {% set table = dex._option_table(command) %}
  {% do dex._refuse_unknown(given, table, 'option of dex_' ~ command) %}
  {% set options = {} %}
  {% for name, spec in table.items() %}
    {% set unset = {'list': [], 'selector': [], 'flag': false}.get(spec.kind | string) %}
    {% do options.update({name: spec.get('default', unset) if given.get(name) is none
      else dex._coerce(given[name], spec.kind, 'The option `' ~ name ~ '`')}) %}
  {% endfor %}
  {% do return(options) %}
{% endmacro %}
