{#- PII evidence from the values, as match fractions that the engine computes over a slice.
    Patterns hold no backslash, so that every warehouse reads them alike. -#}

{% macro _pii_shapes() %}
  {% set octet = '(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])' %}
  {% do return({
    'email': '[^@ ]+@[^@ ]+[.][A-Za-z]{2,}',
    'phone': '[+][0-9][0-9 ()-]{7,18}[0-9]|(1[ .-])?([(][0-9]{3}[)] ?|[0-9]{3}[ .-])[0-9]{3}[ .-][0-9]{4}',
    'government_id': '[0-9]{3}-[0-9]{2}-[0-9]{4}|[0-9]{3}[.][0-9]{3}[.][0-9]{3}-[0-9]{2}|[A-Z]{2}[0-9]{6}[A-D]',
    'location': '(' ~ octet ~ '[.]){3}' ~ octet ~ '(/32)?|([0-9a-fA-F]{1,4}:){7}[0-9a-fA-F]{1,4}|[0-9a-fA-F]{4}:[0-9a-fA-F:]*::[0-9a-fA-F:]*',
    'financial': '(4|5[1-5]|2[2-7]|3[04-8]|6[0245])([ -]?[0-9]){12,17}',
  }) %}
{% endmacro %}


{% macro _name_shapes() %}
  {% set word = '[^ 0-9a-z][^ 0-9]*[^ 0-9A-Z]' %}
  {% do return({
    'all_caps': '[^a-z]*[A-Z][^a-z]*',
    'given_and_surname': word ~ '( [A-Z][.]?)? ' ~ word,
  }) %}
{% endmacro %}


{#- Flag and weigh `columns` by the shape of their values. Returns the size of the slice. -#}
{% macro _weigh_shapes(run, object, relation, columns) %}
  {% set warehouse, size = dex._warehouse(), run.settings.shape_rows %}
  {% if not warehouse.matches %}{% do return(none) %}{% endif %}
  {% set aggregates, quoted = {'rows': 'count(*)'}, {} %}
  {% for column in columns if column.family in ['string', 'enum', 'decimal', 'float'] or column.data_type | lower in ['inet', 'ipaddress']
      or modules.re.search('(?i)^(u?(big|huge)int|int(8|64)|long|num|dec|bignum)', column.data_type) and column.family == 'integer' %}
    {% do quoted.update({column.name: dex._quote(column.name, warehouse)}) %}
    {% do aggregates.update(dex._shape_aggregates(warehouse, column, quoted[column.name])) %}
  {% endfor %}
  {% if not quoted %}{% do return(none) %}{% endif %}
  {% set counts = dex._measure(aggregates, dex._slice(relation, quoted.values(), size)) %}

  {% for column in columns if column.name in quoted %}
    {% set name = quoted[column.name] %}
    {% set text = dex._shape_text(warehouse, column, name) %}
    {% set source = dex._slice(relation, [name], size, text ~ " <> ''") %}
    {# A column that starts with nulls or blanks gets a slice of its own. #}
    {% if counts.rows == size and counts[column.name, 'values'] < size / 100 %}
      {% do counts.update(dex._measure(dex._shape_aggregates(warehouse, column, name), source)) %}
    {% endif %}
    {% set values, shares = counts[column.name, 'values'] | int, {} %}
    {% for key in dex._shapes_of(column) | list + ['words'] if values and (column.name, key) in counts %}
      {% do shares.update({key: counts[column.name, key] | int / values}) %}
    {% endfor %}
    {% if shares.get('financial', 0) >= run.settings.shape_match_fraction %}
      {% do shares.update({'financial': [shares.financial, dex._luhn_share(warehouse, text, source)] | min}) %}
    {% endif %}
    {% if shares %}{% do dex._flag(run, object, column, dex._judge_shapes(run.settings, column, shares)) %}{% endif %}
  {% endfor %}
  {% do return(counts.rows | int) %}
{% endmacro %}


{% macro _shapes_of(column) %}
  {% set shapes = dex._pii_shapes() %}
  {% if column.family in ['integer', 'decimal', 'float'] %}{% do return({'financial': shapes.financial}) %}{% endif %}
  {# 1.2.3.4 under such a name is no IP address. #}
  {% if modules.re.search('(?i)version|build|release', column.name) %}{% do shapes.pop('location') %}{% endif %}
  {% do return(dict(shapes, **dex._name_shapes()) if column.pii and column.pii.basis == 'generic_name' else shapes) %}
{% endmacro %}


{#- SQL for a value as text. A card number that was loaded as a float gets its plain digits back. -#}
{% macro _shape_text(warehouse, column, name) %}
  {% do return(warehouse.as_text.format(name if column.family not in ['decimal', 'float']
    else 'case when {0} between 1e12 and 9e18 then cast({0} as bigint) when {0} is not null then 0 end'.format(name))) %}
{% endmacro %}


{% macro _shape_aggregates(warehouse, column, name) %}
  {% set text = dex._shape_text(warehouse, column, name) %}
  {% set aggregates = {(column.name, 'values'): 'count(nullif(' ~ text ~ ", ''))"} %}
  {% for shape, pattern in dex._shapes_of(column).items() %}
    {% do aggregates.update({(column.name, shape): dex._count_if(warehouse.matches.format(text, pattern))}) %}
  {% endfor %}
  {% if (column.name, 'all_caps') in aggregates %}
    {% do aggregates.update({(column.name, 'words'):
      "sum(length(trim({0})) - length(replace(trim({0}), ' ', '')) + 1)".format("nullif(" ~ text ~ ", '')")}) %}
  {% endif %}
  {% do return(aggregates) %}
{% endmacro %}


{#- The share of values that pass the Luhn check, as card numbers do and nine in ten other numbers
    do not. A digit's position in a string gives its value, so no cast can fail. -#}
{% macro _luhn_share(warehouse, name, source) %}
  {% set terms = [] %}
  {% for place in range(1, 20) %}
    {% do terms.append(dbt.position('substring(digits, ' ~ place ~ ', 1)',
      "'0123456789'" if place is odd else "'0516273849'") | trim ~ ' - 1') %}
  {% endfor %}
  {% set counts = dex._measure(
    {'values': 'count(*)', 'valid': dex._count_if('mod(' ~ terms | join(' + ') ~ ', 10) = 0')},
    "(select rpad(reverse(replace(replace(" ~ warehouse.as_text.format(name) ~ ", ' ', ''), '-', '')), 19, '0') as digits from "
      ~ source ~ ') dex_digits') %}
  {% do return(counts.valid | int / [counts['values'] | int, 1] | max) %}
{% endmacro %}


{#- A column's flag in the light of `shares`, {shape: fraction of values}. No flag is ever removed. -#}
{% macro _judge_shapes(settings, column, shares) %}
  {% set flags = [dict(column.pii)] if column.pii else [] %}
  {% if 'given_and_surname' in shares %}
    {% set flag = flags[0] %}
    {% if shares.given_and_surname >= 0.7 %}
      {% do flag.update({'confidence': (flag.confidence + 0.15) | round(2)}) %}
    {% elif shares.words >= 4.5 or (shares.all_caps >= 0.9 and shares.words < 1.5 and flag.confidence < 0.5) %}
      {% do flag.update({'confidence': 0.3}) %}
    {% endif %}
  {% endif %}
  {% for category in dex._pii_shapes() if shares.get(category, 0) >= settings.shape_match_fraction %}
    {% do flags.append({'category': category, 'confidence': dex._round(0.5 + 0.4 * shares[category], 2), 'basis': 'shape'}) %}
  {% endfor %}
  {% do return(dex._highest(flags, 'confidence') if flags else none) %}
{% endmacro %}


{#- Uniqueness strengthens an email or an id. A tiny vocabulary weakens a place or a generic name. -#}
{% macro _weigh_counts(settings, column) %}
  {% set flag, values, distinct = column.pii, column.non_null_count, column.distinct_count %}
  {% if not flag or not distinct %}{% do return(none) %}{% endif %}
  {% if flag.category in ['email', 'government_id'] and distinct > 1 and distinct >= settings.nearly_unique * values %}
    {% do flag.update({'confidence': [flag.confidence, [flag.confidence + 0.1, 0.99] | min | round(2)] | max}) %}
  {% elif (flag.basis == 'generic_name' or (flag.basis == 'name' and flag.category in ['location', 'address']))
      and distinct <= settings.tiny_vocabulary and values >= 10 * distinct %}
    {% do flag.update({'confidence': [flag.confidence, 0.3] | min}) %}
  {% endif %}
{% endmacro %}
