{#- The ledger of a run. The unit is cells, rows times columns read, which every catalog can give. -#}
{% macro _new_ledger(options, settings) %}
  {% set budget = settings.budget if options.get('budget') is none else options.budget %}
  {% do return({'unit': 'cells', 'budget': budget, 'estimate': 0, 'spent': 0, 'left_out': [], 'assumed': []}) %}
{% endmacro %}


{% macro _is_limited(run) %}
  {% do return(run.cost.budget is not none
    or (dex._warehouse().metered if run.settings.metered is none else run.settings.metered)) %}
{% endmacro %}


{#- The price of reading some columns of an object once. -#}
{% macro _cells(run, object, columns) %}
  {% if object.row_count is none %}{% do run.cost.assumed.append(object.id) %}{% endif %}
  {% do return(columns * (run.settings.assumed_rows if object.row_count is none else [object.row_count, 1] | max)) %}
{% endmacro %}


{#- Whether a piece of work may run. Ask for the most valuable work first. -#}
{% macro _afford(run, what, cells) %}
  {% if not dex._is_limited(run) %}{% do return(true) %}{% endif %}
  {% set cost = run.cost %}
  {% set fits = cost.budget is not none and cost.spent + cells <= cost.budget %}
  {% do cost.update({'estimate': cost.estimate + cells, 'spent': cost.spent + (cells if fits else 0)}) %}
  {% if not fits %}{% do cost.left_out.append(what) %}{% endif %}
  {% do return(fits) %}
{% endmacro %}


{#- The objects whose profile fits the budget. A profile reads each cell up to about three times,
    and twice more where its slices, for shapes and for keys, are billed as whole columns. -#}
{% macro _affordable_profiles(run, objects) %}
  {% set kept, passes = [], 5 if dex._warehouse().bills_whole_slices else 3 %}
  {% for object in objects if not object.error and dex._afford(run, object.id, passes * dex._cells(run, object, object.column_count)) %}
    {% do kept.append(object) %}
  {% endfor %}
  {% do return(kept) %}
{% endmacro %}


{#- `data.cost`, with notes on what was left out and the command that goes on. -#}
{% macro _cost_report(run) %}
  {% set cost = run.cost %}
  {% set options = {} %}
  {% for name, spec in dex._option_table(run.command).items() if run.options[name] and run.options[name] != spec.get('default') %}
    {% do options.update({name: run.options[name]}) %}
  {% endfor %}
  {% do options.update({'budget': cost.estimate}) %}
  {% set command = 'dbt run-operation dex_' ~ run.command ~ " --args '" ~ tojson(options) | replace("'", "'\\''") ~ "'" %}
  {% set left_out, assumed = cost.left_out | unique | list, cost.assumed | unique | list %}

  {% do run.notes.append(('Nothing was scanned, since this warehouse is metered and no `budget` was given.' if cost.budget is none
    else 'Spent an estimated ' ~ dex._thousands(cost.spent) ~ ' of a budget of ' ~ dex._thousands(cost.budget) ~ '.')
    ~ ' All of the work is estimated at ' ~ dex._thousands(cost.estimate) ~ ' cells (rows times columns read).') %}
  {% if assumed %}
    {% do run.notes.append('Priced at ' ~ dex._plural(run.settings.assumed_rows, 'row') ~ ' each, for want of a count: ' ~ dex._some(assumed) ~ '.') %}
  {% endif %}
  {% if left_out %}{% do run.notes.extend(['Left out for cost: ' ~ dex._some(left_out) ~ '.', 'To go on: ' ~ command]) %}{% endif %}
  {% do return(dict(cost, left_out=left_out, assumed=assumed, command=command if left_out else none)) %}
{% endmacro %}
