{% macro _fail(message) %}
  {% do exceptions.raise_compiler_error(message) %}
{% endmacro %}


{#- A user's value as the given kind, or an error that starts with `what`. -#}
{% macro _coerce(value, kind, what) %}
  {% set text = value | string | trim | lower %}
  {% set is_list = value is sequence and value is not string and value is not mapping %}
  {% if kind is not string %}
    {% if text in kind %}{% do return(text) %}{% endif %}
    {% do dex._fail(what ~ ' must be one of ' ~ kind | join(', ') ~ ', not `' ~ value ~ '`.'
      ~ dex._did_you_mean(text, kind)) %}
  {% elif kind == 'flag' and text in ['true', 'false'] %}
    {% do return(text == 'true') %}
  {% elif kind in ['number', 'count', 'fraction']
      and modules.re.search('^([0-9]+(_[0-9]+)*\\.?[0-9]*|\\.[0-9]+)(e[+-]?[0-9]{1,2})?$', text) %}
    {% set number = text | replace('_', '') | float %}
    {% if kind == 'number' or (kind == 'fraction' and number <= 1)
        or (kind == 'count' and number >= 1 and number == number | int) %}
      {% do return(number | int if number == number | int else number) %}
    {% endif %}
  {% elif kind == 'text' and (value is string or value is number) and text %}
    {% do return(value | string) %}
  {% elif kind in ['list', 'selector'] and (value is string or value is number or is_list) %}
    {# In a selector a comma means intersection, so only plain lists split on it. #}
    {% set items = [] %}
    {% for item in (value if is_list else [value]) %}
      {% set item = dex._coerce(item, 'text', what) %}
      {% do items.extend(item.split(',') if kind == 'list' else [item]) %}
    {% endfor %}
    {% do return(items | map('trim') | select | list) %}
  {% elif kind == 'entries' and is_list and not value | reject('mapping') | list %}
    {% do return(value | list) %}
  {% elif kind == 'mapping' and value is mapping %}
    {% do return(value) %}
  {% endif %}
  {% do dex._fail(what ~ ' must be ' ~ {
    'flag': 'true or false', 'number': 'a number of 0 or more', 'fraction': 'a number from 0 to 1',
    'count': 'a whole number of 1 or more', 'text': 'text', 'list': 'a list of names',
    'selector': 'a dbt selector or a list of them', 'entries': 'a list of mappings',
    'mapping': 'a mapping',
  }[kind] ~ ', not `' ~ value ~ '`.') %}
{% endmacro %}


{#- A mapping checked against {field: kind}. Fields that are left out come back as none. -#}
{% macro _fields(given, kinds, required, what) %}
  {% do dex._refuse_unknown(dex._coerce(given, 'mapping', 'The ' ~ what), kinds, 'field of ' ~ what) %}
  {% set fields = {} %}
  {% for name, kind in kinds.items() %}
    {% if given.get(name) is none and name in required %}
      {% do dex._fail('Add `' ~ name ~ '` to ' ~ what ~ '. It needs ' ~ required | join(', ') ~ '.') %}
    {% endif %}
    {% do fields.update({name: none if given.get(name) is none
      else dex._coerce(given[name], kind, '`' ~ name ~ '` in ' ~ what)}) %}
  {% endfor %}
  {% do return(fields) %}
{% endmacro %}


{% macro _refuse_unknown(names, valid, what) %}
  {% for name in names if name not in valid %}
    {% do dex._fail('`' ~ name ~ '` is not a known ' ~ what ~ '.' ~ dex._did_you_mean(name, valid, 0)
      ~ ' Valid: ' ~ valid | sort | join(', ') ~ '.') %}
  {% endfor %}
{% endmacro %}


{#- Likeness is the share of letters and letter pairs that two names have in common. -#}
{% macro _did_you_mean(name, valid, min_likeness=0.5) %}
  {% set best = namespace(name=none, likeness=min_likeness) %}
  {% set typed = dex._grams(name) %}
  {% for candidate in valid | sort %}
    {% set grams = dex._grams(candidate) %}
    {% set likeness = 2 * (typed | select('in', grams) | list | length) / (typed + grams) | length %}
    {% if likeness > best.likeness %}
      {% set best.name = candidate %}
      {% set best.likeness = likeness %}
    {% endif %}
  {% endfor %}
  {% do return(' Did you mean `' ~ best.name ~ '`?' if best.name else '') %}
{% endmacro %}


{% macro _grams(name) %}
  {% set text = '^' ~ name | string | lower ~ '$' %}
  {% do return((text[1:-1] | list + modules.re.findall('(?=(..))', text)) | unique | list) %}
{% endmacro %}
