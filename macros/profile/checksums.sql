{#- Check digits, as SQL. No cast here can fail on a value. -#}

{#- How many rows pass the Luhn check, as card numbers do and nine in ten other numbers do not.
    A digit's position in a string gives its value. -#}
{% macro _luhn_count(warehouse, text, source) %}
  {% set terms = [] %}
  {% for place in range(1, 20) %}
    {% do terms.append(dbt.position('substring(digits, ' ~ place ~ ', 1)',
      "'0123456789'" if place is odd else "'0516273849'") | trim ~ ' - 1') %}
  {% endfor %}
  {% set digits = "rpad(reverse(replace(replace(" ~ warehouse.as_text.format(text) ~ ", ' ', ''), '-', '')), 19, '0')" %}
  {% do return(dex._measure({'valid': dex._count_if("digits <> '" ~ '0' * 19 ~ "' and mod(" ~ terms | join(' + ') ~ ', 10) = 0')},
    '(select ' ~ digits ~ ' as digits from ' ~ source ~ ') dex_digits').valid | int) %}
{% endmacro %}


{#- The same check, for one end of a range. -#}
{% macro _is_card_number(value) %}
  {% set text = modules.re.sub('[.]0*$', '', value | string) %}
  {% if not modules.re.search('^(' ~ dex._pii_shapes().financial ~ ')$', text) or not text.isdigit() %}{% do return(false) %}{% endif %}
  {% set total = namespace(value=0) %}
  {% for digit in text | list | reverse %}
    {% set total.value = total.value + ('0123456789' if loop.index is odd else '0516273849').find(digit) %}
  {% endfor %}
  {% do return(total.value % 10 == 0) %}
{% endmacro %}


{#- How many rows are an IBAN: with its first four characters last and A as 10, it leaves 1 modulo 97. -#}
{% macro _iban_count(warehouse, text, source) %}
  {% set plain = 'replace(' ~ text ~ ", ' ', '')" %}
  {% set number = namespace(sql='concat(substring(' ~ plain ~ ', 5, 30), substring(' ~ plain ~ ', 1, 4))') %}
  {% for letter in 'ABCDEFGHIJKLMNOPQRSTUVWXYZ' | list %}
    {% set number.sql = 'replace(' ~ number.sql ~ ", '" ~ letter ~ "', '" ~ (loop.index + 9) ~ "')" %}
  {% endfor %}
  {% set terms, weight = [], namespace(value=1) %}
  {% for part in range(12) %}
    {% do terms.append('cast(substring(digits, ' ~ (67 - 6 * part) ~ ', 6) as ' ~ dbt.type_bigint() ~ ') * ' ~ weight.value) %}
    {% set weight.value = weight.value * 1000000 % 97 %}
  {% endfor %}
  {% set digits = 'case when ' ~ warehouse.matches.format(text, dex._pii_shapes().iban) ~ ' then lpad(' ~ number.sql ~ ", 72, '0') end" %}
  {% do return(dex._measure({'valid': dex._count_if('mod(' ~ terms | join(' + ') ~ ', 97) = 1')},
    '(select ' ~ digits ~ ' as digits from ' ~ source ~ ') dex_digits').valid | int) %}
{% endmacro %}
