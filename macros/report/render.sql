{#- A report without Python is a list of blocks, each {'heading': text}, {'text': text}, {'bullets': lines} or
    {'table': rows} with the header row first. Findings and notes follow the blocks. -#}
{% macro _render(envelope, blocks, format) %}
  {% if format == 'json' %}{% do return(tojson(envelope, sort_keys=true)) %}{% endif %}
  {% set blocks = blocks + dex._finding_blocks(envelope.findings) %}
  {% if envelope.notes %}{% do blocks.extend([{'heading': 'Notes'}, {'bullets': envelope.notes}]) %}{% endif %}
  {% set write, parts = dex._markdown_block if format == 'markdown' else dex._text_block, [] %}
  {% for block in blocks %}{% do parts.append(write(block)) %}{% endfor %}
  {% do return(parts | join('\n\n')) %}
{% endmacro %}


{#- One list for each severity and rule, with a fix that its findings share given once. -#}
{% macro _finding_blocks(findings) %}
  {% set groups, blocks = {}, [] %}
  {% for finding in findings %}
    {% do groups.setdefault(('waived' if finding.waived else finding.severity, finding.rule), []).append(finding) %}
  {% endfor %}
  {% for (level, rule), group in groups.items() %}
    {% set shared_fix = group | map(attribute='fix') | unique | list | length == 1 %}
    {% set lines = [] %}
    {% for finding in group %}
      {% do lines.append(dex._short_name(finding.node) ~ ('.' ~ finding.column if finding.column else '')
        ~ ': ' ~ finding.message ~ ('' if finding.exact or rule == 'pii' else ' (estimated)')
        ~ (' Waived: ' ~ finding.waived if finding.waived else '' if shared_fix else ' Fix: ' ~ finding.fix)) %}
    {% endfor %}
    {% do blocks.extend([{'heading': level | upper ~ ' ' ~ rule ~ ' (' ~ group | length ~ ')'}, {'bullets': lines}]) %}
    {% if shared_fix and level != 'waived' %}{% do blocks.append({'text': 'Fix: ' ~ group[0].fix}) %}{% endif %}
  {% endfor %}
  {% do return(blocks) %}
{% endmacro %}


{% macro _text_block(block) %}
  {% set lines = [] %}
  {% if 'table' in block %}
    {% set rows, widths = [], [] %}
    {% for row in block.table %}{% do rows.append(dex._one_line(row | join('\x00'), '\x00').split('\x00')) %}{% endfor %}
    {% for cells in zip(*rows) %}{% do widths.append('%-' ~ cells | map('length') | max ~ 's') %}{% endfor %}
    {% set layout = '  ' ~ widths | join('  ') %}
    {% for row in rows %}{% do lines.append((layout | format(*row)).rstrip()) %}{% endfor %}
  {% elif 'bullets' in block %}
    {% for line in block.bullets %}{% do lines.append('  - ' ~ dex._wrap(line) | indent(4)) %}{% endfor %}
  {% elif 'heading' in block %}
    {% do lines.append('== ' ~ dex._one_line(block.heading)) %}
  {% else %}
    {% do lines.append(dex._wrap(block.text)) %}
  {% endif %}
  {% do return(lines | join('\n')) %}
{% endmacro %}


{% macro _markdown_block(block) %}
  {% set lines = [] %}
  {% if 'table' in block %}
    {% for row in block.table %}
      {% do lines.append('| ' ~ dex._markdown(row | join('\x00'), '\x00') | replace('\x00', ' | ') ~ ' |') %}
      {% if loop.first %}{% do lines.append('|' ~ ' --- |' * row | length) %}{% endif %}
    {% endfor %}
  {% elif 'bullets' in block %}
    {% for line in block.bullets %}{% do lines.append('- ' ~ dex._markdown(line)) %}{% endfor %}
  {% else %}
    {% do lines.append('### ' ~ dex._markdown(block.heading) if 'heading' in block else dex._markdown(block.text)) %}
  {% endif %}
  {% do return(lines | join('\n')) %}
{% endmacro %}


{#- Text that Markdown shows as typed. An underscore inside a word is already harmless. -#}
{% macro _markdown(text, keep='') %}
  {% do return(modules.re.sub('([\\\\`*\\[\\]<>|&~$#@]|(?<![^\\W_])_|_(?![^\\W_])|^[-+=])', '\\\\\\1',
    dex._one_line(text, keep))) %}
{% endmacro %}


{#- Control characters in a name would break lines or drive the terminal. -#}
{% macro _one_line(text, keep='') %}
  {% do return(modules.re.sub('[\\x01-\\x1f\\x7f-\\x9f]' if keep else '[\\x00-\\x1f\\x7f-\\x9f]', ' ', text)) %}
{% endmacro %}


{% macro _wrap(text) %}
  {% do return(dex._one_line(text) | wordwrap(96, break_long_words=false, break_on_hyphens=false)) %}
{% endmacro %}
