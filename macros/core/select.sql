{#- The ids that `select` and `exclude` leave, in the order given. `candidates` maps each id (a dbt
    unique id, or the object id of what dbt does not manage) to further names that it goes by. -#}
{% macro _selected(run, candidates) %}
  {% set picked = {'select': {}, 'exclude': {}} %}
  {% for option, ids in picked.items() %}
    {% for selector in run.options[option] %}
      {# A relation's name may hold spaces, so the whole text is tried before its terms. #}
      {% for term in ([selector] if dex._named(selector, candidates) else selector.split()) %}
        {% set nodes = dex._select_nodes(term) if ' ' not in term else [] %}
        {% set found = nodes | select('in', candidates) | list + dex._named(term, candidates) %}
        {% do ids.update(dict.fromkeys(found)) %}
        {% if not found %}{% do dex._matched_nothing(run, option, term, candidates, nodes) %}{% endif %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
  {% set wanted = candidates | select('in', picked.select) | list if run.options.select else candidates | list %}
  {% set kept = wanted | reject('in', picked.exclude) | list %}
  {% if kept != wanted %}
    {% do run.notes.append('Left out by `exclude`: ' ~ dex._some(wanted | select('in', picked.exclude) | list) ~ '.') %}
  {% endif %}
  {% do return(kept) %}
{% endmacro %}


{% macro _any_ephemeral(ids) %}
  {% for id in ids if id in graph.nodes and graph.nodes[id].config.materialized == 'ephemeral' %}
    {% do return(true) %}
  {% endfor %}
  {% do return(false) %}
{% endmacro %}


{% macro _matched_nothing(run, option, term, candidates, nodes) %}
  {% set message = '`' ~ option ~ ': ' ~ term ~ '` matches nothing that dex_' ~ run.command ~ ' reads.' %}
  {% if run.selectors_vetted %}{% do return(none) %}{% endif %}
  {% if option == 'exclude' or nodes or 'state:' in term %}
    {% do run.notes.append(message ~ (' An ephemeral model has no table; select its parents.' if option == 'select' and dex._any_ephemeral(nodes) else '')) %}
  {% else %}
    {% do dex._fail(message ~ (' In a selector a comma means "and also"; separate names with spaces.'
      if ',' in term else dex._did_you_mean(term, candidates.values() | map('first') | list))) %}
  {% endif %}
{% endmacro %}


{% macro _named(term, candidates) %}
  {% set glob, found = dex._glob(term), [] %}
  {% for id, names in candidates.items() %}
    {% for name in names if modules.re.search(glob, name) %}{% do found.append(id) %}{% endfor %}
  {% endfor %}
  {% do return(found) %}
{% endmacro %}


{#- Anchored at both ends. -#}
{% macro _glob(pattern) %}
  {% do return(modules.re.compile('(?is)^' ~ modules.re.escape(pattern) | replace('\\*', '.*') ~ '(?!.)')) %}
{% endmacro %}


{#- The unique ids that one selector term names. Where dbt's own selector can be called, the Python
    layer replaces this macro with it. -#}
{% macro _select_nodes(term) %}
  {% set nodes = {} %}
  {% for group in ['nodes', 'sources', 'exposures'] %}{% do nodes.update(graph.get(group, {})) %}{% endfor %}
  {% set parents, children = {}, {} %}
  {% for id, node in nodes.items() if '+' in term or '@' in term %}
    {% do parents.update({id: node.get('depends_on', {}).get('nodes', [])}) %}
    {% for parent in parents[id] %}{% do children.setdefault(parent, []).append(id) %}{% endfor %}
  {% endfor %}

  {% set result = namespace(ids=nodes) %}
  {% for part in term.split(',') %}
    {% set at, up, method, value, down = modules.re.search(
      '^(@)?(\\d*\\+)?(?:([\\w.]+):)?(.*?)(\\+\\d*)?$', part).groups() %}
    {% set direct = dex._select_state(value) if method == 'state'
      else dex._select_by(method or ('path' if '/' in value else 'fqn'), value, nodes) %}
    {% set below = dex._reach(direct, children, down or (at and '+')) %}
    {% set above = dex._reach(below if at else direct, parents, up or (at and '+')) %}
    {% set result.ids = dict.fromkeys((below + above) | select('in', result.ids)) %}
  {% endfor %}
  {% do return(result.ids | list) %}
{% endmacro %}


{#- A macro cannot read another manifest. The static commands replace this one. -#}
{% macro _select_state(value) %}
  {% do return(dex._select_by('state', value, graph.nodes)) %}
{% endmacro %}


{% macro _select_by(method, value, nodes) %}
  {% set glob, found = dex._glob(value.rstrip('/')), [] %}
  {% for id, node in nodes.items() %}
    {% set path = node.original_file_path | replace('\\', '/') %}
    {% set names = [] %}
    {% if method == 'fqn' and node.resource_type not in ['source', 'exposure'] %}
      {% do names.extend([node.name, path.split('/')[-1]]
        + dex._prefixes(node.fqn, '.') + dex._prefixes(node.fqn[1:], '.')) %}
    {% elif method == 'source' and node.resource_type == method %}
      {% do names.extend(dex._prefixes([node.source_name, node.name], '.') + [id.split('.', 1)[1]]) %}
    {% elif method == 'exposure' and node.resource_type == method %}
      {% do names.append(node.name) %}
    {% elif method.startswith('config.') %}
      {% do names.append(node.get('config', {}).get(method[7:]) | string) %}
    {% elif method in ['path', 'file', 'tag', 'package', 'resource_type'] %}
      {% do names.extend({
        'path': dex._prefixes(path.split('/'), '/'), 'file': path.split('/')[-1:], 'tag': node.get('tags', []),
        'package': [node.package_name], 'resource_type': [node.resource_type]}[method]) %}
    {% elif method not in ['fqn', 'source', 'exposure'] %}
      {% do dex._fail('The selector method `' ~ method ~ ':` works only where dbt-dex runs with both dbt and its'
        ~ ' Python layer. Here use names, `+`, `@`, source, exposure, tag, path, file, package,'
        ~ ' resource_type or config, or pass the names that `dbt ls` prints.') %}
    {% endif %}
    {% for name in names if modules.re.search(glob, name) %}{% do found.append(id) %}{% endfor %}
  {% endfor %}
  {% do return(found) %}
{% endmacro %}


{% macro _prefixes(parts, separator) %}
  {% set prefixes = [] %}
  {% for _ in parts %}{% do prefixes.append(parts[:loop.index] | join(separator)) %}{% endfor %}
  {% do return(prefixes) %}
{% endmacro %}


{#- `start` and what lies within reach of it. `operator` is `+`, `2+`, `+2` or none. -#}
{% macro _reach(start, edges, operator) %}
  {% set seen, walk = dict.fromkeys(start), namespace(front=start) %}
  {% for _ in range((operator.strip('+') or edges | length) | int if operator else 0) %}
    {% set next = walk.front | select('in', edges) | list %}
    {% set walk.front = [] %}
    {% for id in next %}
      {% for other in edges[id] if other not in seen %}
        {% do seen.update({other: none}) %}
        {% do walk.front.append(other) %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
  {% do return(seen | list) %}
{% endmacro %}
