{#- The ledger of a run. The unit is cells, rows times columns read, which every catalog can give.
    Where dry runs give prices, the Python layer keeps `bytes` as well. -#}
{% macro _new_ledger(options, settings) %}
  {% set budget = settings.budget if options.get('budget') is none else options.budget %}
  {% do return({'unit': 'cells', 'budget': budget, 'estimate': 0, 'spent': 0, 'left_out': [], 'assumed': [],
    'counted': {}, 'bytes': none}) %}
{% endmacro %}


{#- Whether work is priced in cells. A cap on bytes spares a metered warehouse the budget. -#}
{% macro _is_limited(run) %}
  {% set capped = run.cost.bytes and run.cost.bytes.cap is not none %}
  {% do return(run.cost.budget is not none
    or (not capped and (dex._warehouse().metered if run.settings.metered is none else run.settings.metered))) %}
{% endmacro %}


{#- Give tables the row estimates that take a statement each. Missing statistics may read as zero. -#}
{% macro _add_estimates(objects) %}
  {% set tables, selects = [], [] %}
  {% for object in (objects if dex._warehouse().statistics else [])
      if object.kind == 'table' and object.row_count is none and not object.error %}
    {% do tables.append(object) %}
    {% do selects.append('select 1 as one from ' ~ dex._relation(object)) %}
  {% endfor %}
  {% for object, rows in zip(tables, dex._planned_rows(selects)) if rows %}{% do object.update({'row_count': rows | int}) %}{% endfor %}
{% endmacro %}


{#- The price of reading some columns of an object once. -#}
{% macro _cells(run, object, columns) %}
  {% set rows = dex._unknown_size(run, object, columns) if object.row_count is none else object.row_count %}
  {% do return(columns * [rows, 1] | max) %}
{% endmacro %}


{#- An assumed size may keep work out of a budget, but never let it in: an object that would fit is
    counted first. The count reads no column, and stops at one row more than the budget has cells. -#}
{% macro _unknown_size(run, object, columns) %}
  {% set cost, assumed = run.cost, run.settings.assumed_rows %}
  {% if object.id not in cost.counted and not object.error and cost.budget is not none
      and cost.spent + columns * assumed <= cost.budget %}
    {% set relation = dex._relation(object) %}
    {# Spark takes no larger limit. #}
    {% set source = dex._slice(relation, ['1 as one'], cost.budget | int + 1) if cost.budget < 2 ** 31 - 1 else relation %}
    {% set result = dex._attempt(dex._query, 'select count(*) as n from ' ~ source) %}
    {% do cost.counted.update({object.id: result[0][0] | int if result else none}) %}
  {% endif %}
  {% if cost.counted.get(object.id) is not none %}{% do return(cost.counted[object.id]) %}{% endif %}
  {% do cost.assumed.append(object.id) %}
  {% do return(assumed) %}
{% endmacro %}


{#- Whether a piece of work may run. Ask for the most valuable work first. -#}
{% macro _afford(run, what, cells) %}
  {% if run.settings.max_bytes is not none and not run.cost.bytes and dex._warehouse().dry_runs %}
    {% do dex._needs_python('The setting `max_bytes`', run.command) %}
  {% endif %}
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


{#- A test that the budget cuts short must not pass. -#}
{% macro _require_whole(run) %}
  {% if run.cost.bytes and run.cost.bytes.left_out %}{% do dex._fail('This test needs a higher `max_bytes`.') %}{% endif %}
  {% if run.cost.left_out %}{% do dex._fail('Give this test a `budget` of ' ~ run.cost.estimate ~ ' cells or more.') %}{% endif %}
{% endmacro %}


{#- `data.cost`, with notes on what was spent and what was left out. `stated` are the options to repeat. -#}
{% macro _cost_report(run, stated) %}
  {% set cost = run.cost %}
  {% set report = dict(cost, left_out=cost.left_out | unique | list, assumed=cost.assumed | unique | list, command=none) %}
  {% if cost.estimate %}{% do dex._report_cells(run, report, stated) %}{% endif %}
  {% if cost.bytes %}{% do dex._report_bytes(run, report) %}{% endif %}
  {% do return(report) %}
{% endmacro %}


{% macro _report_cells(run, cost, stated) %}
  {% do run.notes.append(('Nothing was scanned, since this warehouse is metered and no `budget` was given.' if cost.budget is none
    else 'Spent an estimated ' ~ dex._thousands(cost.spent) ~ ' of a budget of ' ~ dex._thousands(cost.budget) ~ '.')
    ~ ' All of the work is estimated at ' ~ dex._thousands(cost.estimate) ~ ' cells (rows times columns read).') %}
  {% if cost.assumed %}
    {% do run.notes.append('Priced at ' ~ dex._plural(run.settings.assumed_rows, 'row') ~ ' each, for want of a count: ' ~ dex._some(cost.assumed) ~ '.') %}
  {% endif %}
  {% set larger = cost.counted.items() | selectattr(1) | selectattr(1, '>', cost.budget) | map('first') | list %}
  {% if larger %}
    {% do run.notes.append('Counted only until they passed the budget, so the estimate may be too low: ' ~ dex._some(larger) ~ '.') %}
  {% endif %}
  {% if cost.left_out %}
    {% set options = dict(stated, budget=cost.estimate) %}
    {% do cost.update({'command': 'dbt run-operation dex_' ~ run.command ~ " --args '" ~ tojson(options, sort_keys=true) | replace("'", "'\\''") ~ "'"}) %}
    {% do run.notes.extend(['Left out for cost: ' ~ dex._some(cost.left_out) ~ '.', 'To go on: ' ~ cost.command]) %}
  {% endif %}
{% endmacro %}


{% macro _report_bytes(run, cost) %}
  {% set bytes = dict(cost.bytes, left_out=cost.bytes.left_out | unique | sort | list) %}
  {% do cost.update({'bytes': bytes, 'left_out': cost.left_out + bytes.left_out | reject('in', cost.left_out) | list}) %}
  {% do run.notes.append('Dry runs priced the ' ~ dex._plural(bytes.statements, 'statement') ~ ' that ran at '
    ~ dex._plural(bytes.estimate, 'byte') ~ ', and ' ~ dex._thousands(bytes.billed) ~ ' were billed.') %}
  {% if bytes.left_out %}
    {% do run.notes.append('Left out to stay within a `max_bytes` of ' ~ dex._thousands(bytes.cap) ~ ': ' ~ dex._some(bytes.left_out) ~ '.'
      ~ (' The ' ~ dex._plural(bytes.refused, 'statement') ~ ' refused would take at least ' ~ dex._thousands(bytes.refused_estimate) ~ ' more.'
        if bytes.refused else '') ~ ' Raise that setting to go on.') %}
  {% endif %}
{% endmacro %}
