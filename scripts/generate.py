"""Write the files that repeat the declarations: `make generated`. A test keeps them current."""

import re
import textwrap
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from dbt_dex.core.settings import MACRO_SETTINGS, META, SETTINGS
from dbt_dex.rules.catalog import RULE_FILES, rule_named
from dbt_dex.rules.example_project import EXAMPLE_PROJECT
from dbt_dex.runner.commands import COMMANDS

ROOT = Path(__file__).parents[1]
NOTICE = "Written by `make generated` from the declarations in the source. Do not edit."
LEVELS = {"error": "Error", "warn": "Warning", "info": "Info"}
RULES = [rule_named(name) for name in RULE_FILES]
RULES_LEAD = """\
Every finding has one of these names. Any of them can be [waived](settings.md#waivers).

In each example, **Bad** raises the rule and **Good** does not. Both add to, or replace, the
files under **Given** or **Before**. **Before** is the baseline of a change. A file with no name is
`my_model.sql`. All stand in this project, which builds its models as tables on DuckDB:"""


def generated() -> dict[Path, str]:
    files = {
        f"macros/operations/dex_{name}.sql": f"{{#- {command.help} -#}}\n"
        + _macro(f"dex_{name}", f"{{% do dex._operation('{name}', kwargs) %}}")
        for name, command in COMMANDS.items()
    }
    files["macros/core/generated_names.sql"] = _names()
    files["docs/rules.md"] = _rules_page()
    settings = (ROOT / "docs/settings.md").read_text("utf-8")
    files["docs/settings.md"] = settings.partition("## Defaults")[0] + _settings_tables()
    return {ROOT / name: text for name, text in files.items()}


def _macro(name: str, body: str) -> str:
    return f"{{% macro {name}() %}}\n{textwrap.indent(body, '  ')}\n{{% endmacro %}}\n"


def _names() -> str:
    def listed(names: Iterable[str]) -> str:
        return textwrap.fill(str(sorted(names)), 116, subsequent_indent="  ")

    def rules(of_objects: bool) -> str:
        names = listed(rule.name for rule in RULES if rule.of_objects == of_objects)
        return f"dict.fromkeys({names}, {{'of_objects': {str(of_objects).lower()}}})"

    defaults = {each.name: [each.kind.name, each.default] for each in MACRO_SETTINGS}
    values = {
        "_defaults": "{\n" + "".join(f"  {k!r}: {v},\n" for k, v in defaults.items()) + "}",
        "_rules": f"dict({rules(True)},\n**{rules(False)})",
        "_python_settings": listed(SETTINGS.keys() - defaults.keys()),
        "_meta_keys": listed(META),
    }
    macros = (_macro(name, f"{{% do return({value}) %}}") for name, value in values.items())
    purpose = "The settings that macros read, and the names that let a misspelt one be refused."
    return f"{{#- {purpose}\n    {NOTICE} -#}}\n" + "\n\n".join(macros)


def _rules_page() -> str:
    parts = [f"<!-- {NOTICE} -->\n# Rules", RULES_LEAD, _code(EXAMPLE_PROJECT)]
    for command, rules in groupby(RULES, lambda rule: rule.command):
        parts.append(f"## {command.capitalize()}")
        for rule in rules:
            parts.append(
                f"### `{rule.name}`\n" + _paragraph(f"{LEVELS[rule.severity]}. {rule.about}")
            )
            parts.append(_paragraph(f"**Fix:** {rule.fix}"))
            parts += [f"{title}:\n{_code(text)}" for title, text in rule.examples.items()]
    return "\n\n".join(parts) + "\n"


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 104, break_long_words=False, break_on_hyphens=False)


def _code(text: str) -> str:
    return f"```\n{text.strip()}\n```"


def _settings_tables() -> str:
    def row(name: str, *cells: object) -> str:
        texts = (re.sub(r"\s+", " ", str(cell)).replace("|", r"\|") for cell in cells)
        return f"| `{name}` | {' | '.join(texts)} |"

    lines = ["## Defaults", "", f"<!-- {NOTICE} -->", "| setting | default | meaning and reason |"]
    lines.append("| --- | --- | --- |")
    for name, setting in sorted(SETTINGS.items()):
        default = "none" if setting.default in (None, []) else str(setting.default).lower()
        lines.append(row(name, default, setting.help))
    lines += ["", "| under `meta.dex` | meaning |", "| --- | --- |"]
    return "\n".join(lines + [row(name, key.help) for name, key in sorted(META.items())]) + "\n"


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
