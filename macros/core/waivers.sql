{#- The waivers from the settings and from the `meta` of every node and column. -#}
{% macro _waivers(settings) %}
  {% set given = [] %}
  {% for entry in settings.waivers %}
    {% do given.append([entry, 'waiver ' ~ loop.index ~ ' of the `waivers` setting']) %}
  {% endfor %}
  {% for group in ['nodes', 'sources', 'exposures'] %}
    {% for id, node in graph.get(group, {}).items() %}
      {% for column, holder in [(none, node)] + (node.get('columns') or {}).items() | list
          if 'dex' in (holder.get('meta') or {}) or 'dex' in ((holder.get('config') or {}).get('meta') or {}) %}
        {% set where = '`meta.dex` of ' ~ id %}
        {% set meta = ((holder.get('config') or {}).get('meta') or {}).get('dex') or (holder.get('meta') or {}).get('dex') or {} %}
        {% do dex._refuse_unknown(dex._coerce(meta, 'mapping', 'The ' ~ where), dex._meta_keys(), 'field of ' ~ where) %}
        {% for entry in dex._coerce(meta.get('waivers') or [], 'entries', '`waivers` in ' ~ where) %}
          {% do given.append([dict(entry, node=id, column=column or entry.get('column')), 'a waiver on ' ~ id]) %}
        {% endfor %}
      {% endfor %}
    {% endfor %}
  {% endfor %}

  {% set waivers = [] %}
  {% for entry, where in given %}
    {% set waiver = dex._fields(entry, {'rule': 'text', 'node': 'text', 'column': 'text', 'reason': 'text'},
      ['rule', 'node', 'reason'], where) %}
    {% do dex._refuse_unknown([waiver.rule], dex._rules(), 'rule, in ' ~ where) %}
    {% if '*' in waiver.node %}
      {% do dex._fail('Wildcards are not allowed in ' ~ where ~ '. Name one node in each waiver.') %}
    {% endif %}
    {% do waivers.append(dict(waiver, catalog_read=false, columns=none)) %}
  {% endfor %}
  {% do dex._aim_waivers(waivers) %}
  {% do return(waivers) %}
{% endmacro %}


{#- Give each waiver the `ids` of the one node that it names, or else the `rivals` that share the name.
    As in `ref`, a model, seed or snapshot comes before a source, and a source before the rest. -#}
{% macro _aim_waivers(waivers) %}
  {% set nodes, by_name = dex._waivable_nodes() if waivers else {}, {} %}
  {% for id, node in nodes.items() %}
    {% for name in [id, node.get('identifier') or node.get('alias') or id] %}
      {% do by_name.setdefault(name.split('.')[-1].strip('"`') | lower, {}).update({id: node}) %}
    {% endfor %}
  {% endfor %}
  {% for waiver in waivers %}
    {% set ranks, relations = {}, {} %}
    {% for id, node in by_name.get(waiver.node.split('.')[-1].strip('"') | lower, {}).items() %}
      {% set relation = dex._node_object_id(node) | lower if node.get('relation_name') and node.resource_type != 'test' else id %}
      {% do relations.setdefault(relation, []).append(id) %}
      {% if dex._names_any(waiver, [id, relation]) %}
        {% set rank = 0 if id == waiver.node else 3 if node.resource_type == 'source'
          else 4 if node.resource_type not in ['model', 'seed', 'snapshot'] else 1 if dex._names_any(waiver, [id]) else 2 %}
        {% do ranks.setdefault(rank, {}).setdefault(relation, id) %}
      {% endif %}
    {% endfor %}
    {% set best = ranks[ranks | min] if ranks else {} %}
    {% do waiver.update({'rivals': best.values() | sort | list if best | length > 1 else [],
      'ids': relations[best | first] + best | list if best | length == 1 else [], 'is_ref': ranks and ranks | min < 3}) %}
  {% endfor %}
{% endmacro %}


{% macro _waivable_nodes() %}
  {% set nodes = {} %}
  {% for group in ['nodes', 'sources', 'exposures', 'semantic_models', 'unit_tests'] %}
    {% do nodes.update(graph.get(group, {})) %}
  {% endfor %}
  {% do return(nodes) %}
{% endmacro %}


{#- The reason that waives a finding, or none. -#}
{% macro _waived(run, rule, id, column) %}
  {% for waiver in run.waivers if waiver.rule == rule
      and (waiver.column is none or waiver.column | lower == (column or '') | lower) and dex._is_aimed_at(waiver, id) %}
    {% do return(waiver.reason) %}
  {% endfor %}
  {% do return(none) %}
{% endmacro %}


{#- A model that a change removes is in no graph, and still comes before a source of its name. -#}
{% macro _is_aimed_at(waiver, id) %}
  {% set is_free = not (waiver.ids or waiver.rivals)
    or (not waiver.is_ref and id.startswith(('model.', 'seed.', 'snapshot.')) and id not in graph.get('nodes', {})) %}
  {% do return(id in waiver.ids or id | lower in waiver.ids or (is_free and dex._names_any(waiver, [id]))) %}
{% endmacro %}


{#- A waiver may name its node by any tail of the dbt unique id or of the relation's name. -#}
{% macro _names_any(waiver, ids) %}
  {% set text = '.' ~ ids | join('\n.') ~ '\n' %}
  {% do return(('.' ~ waiver.node ~ '\n') | lower | replace('"', '') in text | lower | replace('"', '')) %}
{% endmacro %}


{#- Aim the waivers that name no node at the catalog's objects, and record each object's columns. -#}
{% macro _place_waivers(run, objects) %}
  {% set by_name = {} %}
  {% for object in (objects if run.waivers else []) %}
    {% for name in [object.name.split('.')[-1] | replace('"', '') | lower] + object.nodes %}
      {% do by_name.setdefault(name, []).append(object) %}
    {% endfor %}
  {% endfor %}
  {% for waiver in run.waivers if not waiver.rivals %}
    {% set found = [] %}
    {% for object in by_name.get(waiver.ids[0] if waiver.ids else waiver.node.split('.')[-1] | replace('"', '') | lower, [])
        if waiver.ids or dex._names_any(waiver, [object.id]) %}
      {% do found.append(object) %}
    {% endfor %}
    {% set found = found | selectattr('id', '==', waiver.node) | list or found %}
    {% do waiver.update({'catalog_read': true}) %}
    {% if found | length == 1 %}
      {% do waiver.update({'ids': waiver.ids or [found[0].id], 'columns': found[0].columns | map(attribute='name') | list}) %}
    {% elif not waiver.ids %}
      {% do waiver.update({'rivals': found | map(attribute='id') | sort | list}) %}
    {% endif %}
  {% endfor %}
{% endmacro %}


{#- A note for each waiver that names no node, several, or no column. A command that reads no catalog
    cannot tell that of a relation outside the project. -#}
{% macro _note_stray_waivers(run) %}
  {% set nodes = dex._waivable_nodes() if run.waivers else {} %}
  {% for waiver in (run.waivers if nodes or run.waivers | selectattr('catalog_read') | list else []) %}
    {% set start = 'The waiver of `' ~ waiver.rule ~ '` on `' ~ waiver.node ~ '` waives nothing: ' %}
    {% set met = [] %}
    {% for finding in run.findings if finding.rule == waiver.rule and dex._is_aimed_at(waiver, finding.node) %}
      {% do met.append(finding.column or '') %}
    {% endfor %}
    {% if waiver.rivals and not met %}
      {% do run.notes.append(start ~ 'several nodes have that name. Write one of: ' ~ waiver.rivals | join(', ') ~ '.') %}
    {% elif waiver.ids or met %}
      {% set known = dex._columns_for(waiver, nodes, met) if waiver.column else none %}
      {% if known is not none and waiver.column | lower not in met | map('lower')
          and waiver.column.lower().split(', ') | reject('in', known | map('lower') | list) | list
          and waiver.column | lower not in known | map('lower') %}
        {% do run.notes.append(start ~ 'no column `' ~ waiver.column ~ '` is known there. Correct or remove it.'
          ~ dex._did_you_mean(waiver.column, known)) %}
      {% endif %}
    {% elif waiver.catalog_read or not dex._rules()[waiver.rule].of_objects %}
      {% set names = [] %}
      {% for id, node in nodes.items() if node.get('resource_type') != 'test' %}{% do names.append(dex._short_name(id)) %}{% endfor %}
      {% do run.notes.append(start ~ 'the project' ~ (' and the schemas read have' if waiver.catalog_read else ' has')
        ~ ' no such node. Correct or remove it.' ~ dex._did_you_mean(waiver.node, names)) %}
    {% endif %}
  {% endfor %}
{% endmacro %}


{#- The columns that a waiver may name, or none if this run cannot tell. Some rules are about columns
    that the warehouse lacks, so theirs are checked only when the rule has findings on the node. -#}
{% macro _columns_for(waiver, nodes, met) %}
  {% if waiver.columns and dex._rules()[waiver.rule].of_objects and waiver.rule != 'column_dropped' %}
    {% do return(waiver.columns) %}
  {% endif %}
  {% set documented = nodes.get(waiver.ids[0], {}).get('columns') if waiver.ids else none %}
  {% do return(met | select | list + (waiver.columns or []) + (documented or {}) | list if met else none) %}
{% endmacro %}
