{#- The selected objects, best first, from one catalog query for each database. -#}
{% macro _inventory(run, catalog=none) %}
  {% do return(dex._rank(run, dex._select_objects(run, dex._catalog(run) if catalog is none else catalog))) %}
{% endmacro %}


{% macro _select_objects(run, objects) %}
  {% set candidates = {} %}
  {% for object in objects %}
    {% set names = [object.name, object.schema ~ '.' ~ object.name, object.id] %}
    {% for id in object.nodes or [object.id] %}{% do candidates.update({id: names}) %}{% endfor %}
  {% endfor %}
  {% set kept = dict.fromkeys(dex._selected(run, candidates)) %}
  {% set allowed = candidates if not run.options.exclude
    else dict.fromkeys(dex._selected({'command': run.command, 'options': dict(run.options, select=[]), 'notes': [], 'selectors_vetted': true}, candidates)) %}
  {% set selected = [] %}
  {% for object in objects %}
    {# A seed that is also a source has two ids: either one selects it, and either one excludes it. #}
    {% set ids = object.nodes or [object.id] %}
    {% if ids | select('in', kept) | list and not ids | reject('in', allowed) | list %}{% do selected.append(object) %}{% endif %}
  {% endfor %}
  {% do dex._add_estimates(selected) %}
  {% do return(selected) %}
{% endmacro %}


{#- Every object of the schemas in scope. -#}
{% macro _catalog(run) %}
  {% set patterns, objects = dex._pii_patterns(run.settings), dex._bare_catalog(run) %}
  {% for object in objects %}{% do dex._describe_columns(run, object, patterns) %}{% endfor %}
  {% do return(objects) %}
{% endmacro %}


{#- The same, with only a name and a type for each column. -#}
{% macro _bare_catalog(run) %}
  {% set managed, objects = dex._managed_relations(), {} %}
  {% for database, schemas in dex._scope(run, managed).items() %}
    {% set rows = dex._listing_or_none(database, schemas) %}
    {% set listed = rows is not none %}
    {% set rows = rows if listed else dex._unlisted_rows(run, database, schemas, managed) %}
    {% for schema, name, kind, estimate, readable, column, data_type in rows %}
      {% set key = (database, schema, name) %}
      {% if key not in objects %}
        {% do objects.update({key: dex._new_object(database, schema, name, kind, estimate, readable, managed)}) %}
      {% endif %}
      {% if column is not none %}{% do objects[key].columns.append({'name': column, 'data_type': data_type}) %}{% endif %}
    {% endfor %}
    {% if listed %}
      {% do dex._report_empty_schemas(run, database, schemas | reject('in', rows | map('first') | map('lower') | unique | list) | list) %}
    {% endif %}
  {% endfor %}
  {% do dex._place_waivers(run, objects.values()) %}
  {% do return(objects.values() | list) %}
{% endmacro %}


{#- The catalog's rows for the schemas that follow `database`. Python reads them once a command. -#}
{% macro _listing(database) %}
  {% do dex._progress('reading the catalog of ' ~ (database or 'the warehouse')) %}
  {% set listing = adapter.dispatch('dex_catalog', 'dex')(database, varargs | list) %}
  {% do return(dex._query(listing) if listing is string else listing) %}
{% endmacro %}


{#- None if a database cannot be listed. Only the target's own is worth ending the run for. -#}
{% macro _listing_or_none(database, schemas) %}
  {% if database == (target.get('database') or none) %}{% do return(dex._listing(database, *schemas)) %}{% endif %}
  {% do return(dex._attempt(dex._listing_of, [database] + schemas)) %}
{% endmacro %}


{% macro _listing_of(names) %}
  {% do return(dex._listing(*names)) %}
{% endmacro %}


{#- What the project expects in such a database, as unreadable objects. -#}
{% macro _unlisted_rows(run, database, schemas, managed) %}
  {% set rows = [] %}
  {% for nodes in managed.values() if nodes[0].database | lower == database | lower and nodes[0].schema | lower in schemas %}
    {% set node = nodes[0] %}
    {% do rows.append([node.schema, (node.get('identifier') or node.get('alias') or node.name).strip('"`'), 'table', none, -2, none, none]) %}
  {% endfor %}
  {% set text = 'The catalog of ' ~ database ~ ' could not be read. Check that the database exists and that this role may use it.' %}
  {% do run.notes.append(text) if rows else dex._fail(text) %}
  {% do return(rows) %}
{% endmacro %}


{% macro _new_object(database, schema, name, kind, estimate, readable, managed) %}
  {% set id = dex._object_id(database, schema, name) %}
  {% set nodes = managed.get(id | lower, []) | map(attribute='unique_id') | list %}
  {% do return({
    'id': id, 'database': database, 'schema': schema, 'name': name, 'kind': kind,
    'node': nodes[0] if nodes else none, 'nodes': nodes,
    'row_count': none if estimate is none else estimate | int, 'row_count_exact': false,
    'columns': [], 'score': 0, 'grain': none, 'grain_source': none, 'declared_grains': [],
    'candidate_keys': [], 'key_evidence': [], 'key_defect': none,
    'key_search': {'outcome': 'never_probed', 'summary': 'Keys were never probed.'},
    'profiled_at': none,
    'error': {0: 'permission denied, or not populated', -1: 'it requires a partition filter',
      -2: 'the catalog of its database could not be read'}.get(readable | int),
  }) %}
{% endmacro %}


{#- Add what each column's name and type tell, before anything is measured. Python keeps
    the outcome while the object, its nodes' `columns`, the settings and the waivers are the same. -#}
{% macro _describe_columns(run, object, patterns) %}
  {% set entity = dex._entity(object.name) %}
  {% do object.update({'column_count': object.columns | length}) %}
  {% if object.column_count > run.settings.max_columns %}
    {% do object.update({'columns': [], 'error': 'it has ' ~ dex._plural(object.column_count, 'column')
      ~ ', and the setting `max_columns` allows ' ~ dex._thousands(run.settings.max_columns)}) %}
  {% endif %}
  {% for column in object.columns %}
    {% set words, family = dex._words(column.name), dex._family(column.data_type) %}
    {% do column.update({
      'family': family, 'role': dex._role(words, family, entity), 'null_fraction': none, 'non_null_count': none,
      'distinct_count': none, 'distinct_exact': false, 'min': none, 'max': none, 'range_withheld': false,
      'non_finite_count': none, 'key_shapes': none,
    }) %}
    {% do dex._flag(run, object, column, dex._pii_by_name(column, words, entity, patterns)) %}
  {% endfor %}
  {% do dex._pii_by_context(run, object, entity) %}
  {% do dex._pii_by_neighbours(run, object, entity) %}
{% endmacro %}


{#- {lower-case object id: the dbt nodes that build or read it, builders first}. -#}
{% macro _managed_relations() %}
  {% set managed = {} %}
  {% for node in graph.nodes.values() | list + graph.sources.values() | list
      if node.resource_type in ['model', 'seed', 'snapshot', 'source'] and node.package_name != 'dex'
      and node.config.get('materialized') != 'ephemeral' %}
    {% do managed.setdefault(dex._node_object_id(node) | lower, []).append(node) %}
  {% endfor %}
  {% do return(managed) %}
{% endmacro %}


{#- {database: [lower-case schema]}. A bare name in `schemas` means that schema wherever the
    project uses it, or else in the target's database. -#}
{% macro _scope(run, managed) %}
  {% set home = target.get('database') or none %}
  {% set used = [(home, target.schema | lower)] %}
  {% for nodes in managed.values() %}{% do used.append((dex._place(nodes[0]).database, dex._place(nodes[0]).schema | lower)) %}{% endfor %}
  {% set wanted = [] if run.options.get('schemas', []) else used %}
  {% for name in run.options.get('schemas', []) %}
    {% set database, _, schema = name.rpartition('.') %}
    {% do wanted.extend([(database, schema | lower)] if database
      else used | selectattr(1, '==', schema | lower) | list or [(home, schema | lower)]) %}
  {% endfor %}
  {% set scope, spelling = {}, {home | lower: home} %}
  {% for database, schema in wanted | unique %}
    {% set schemas = scope.setdefault(spelling.setdefault(database | lower, database), []) %}
    {% if schema not in schemas %}{% do schemas.append(schema) %}{% endif %}
  {% endfor %}
  {% do return(scope) %}
{% endmacro %}


{% macro _report_empty_schemas(run, database, schemas) %}
  {% for name in run.options.get('schemas', []) %}
    {% set named_database, _, schema = name.rpartition('.') %}
    {# Some adapters raise when they are asked about another database. #}
    {% if schema | lower in schemas and (named_database or database) | lower == database | lower
        and (database | lower != (target.get('database') or none) | lower or not adapter.check_schema_exists(database, schema)) %}
      {% do dex._fail('There is no schema `' ~ schema ~ '` with any object in ' ~ (database or 'the warehouse') ~ '. Check `schemas` and the target.') %}
    {% endif %}
  {% endfor %}
  {% if schemas %}
    {% do run.notes.append('No objects were found in these schemas of ' ~ (database or 'the warehouse') ~ ': ' ~ dex._some(schemas) ~ '.') %}
  {% endif %}
{% endmacro %}


{% macro _object_id(database, schema, name) %}
  {% set parts = [] %}
  {% for part in [database, schema, name] if part %}{% do parts.append('"' ~ part ~ '"' if '.' in part else part) %}{% endfor %}
  {% do return(parts | join('.')) %}
{% endmacro %}


{% macro _node_object_id(node) %}
  {% set place = dex._place(node) %}
  {% do return(dex._object_id(place.database, place.schema, (place.get('identifier') or place.get('alias') or node.name).strip('"`'))) %}
{% endmacro %}


{#- Under `--defer` the Python layer says where a node is read from. -#}
{% macro _place(node) %}
  {% do return(node.get('dex_deferred') or node) %}
{% endmacro %}
