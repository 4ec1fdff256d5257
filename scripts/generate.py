"""Write the files that repeat the declarations: `make generated`. A test keeps them current."""

import re
import textwrap
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from dbt_dex.core.rules import RULES, Rule
from dbt_dex.core.settings import META, SETTINGS
from dbt_dex.profiler.calls import OWN_SETTINGS
from dbt_dex.runner.commands import COMMANDS

ROOT = Path(__file__).parents[1]
NOTICE = "Written by `make generated` from the declarations in the source. Do not edit."
LEVELS = {"error": "Error", "warn": "Warning", "info": "Info"}
SECTIONS = {"profiler": "profile", "joins": "map", "changes": "plan"}
"""The heading for rules that stand outside a command's own folder."""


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
        names = listed(name for name, rule in RULES.items() if rule.of_objects == of_objects)
        return f"dict.fromkeys({names}, {{'of_objects': {str(of_objects).lower()}}})"

    values = {
        "_rules": f"dict({rules(True)},\n**{rules(False)})",
        "_python_settings": listed(SETTINGS.keys() - OWN_SETTINGS),
        "_meta_keys": listed(META),
    }
    macros = (_macro(name, f"{{% do return({value}) %}}") for name, value in values.items())
    purpose = "Without Python, these names let a misspelt one be refused."
    return f"{{#- {purpose}\n    {NOTICE} -#}}\n" + "\n\n".join(macros)


def _section(rule: Rule) -> str:
    parts = rule.module.split(".")
    return parts[2] if parts[1] == "commands" else next(SECTIONS[p] for p in parts if p in SECTIONS)


def _rules_page() -> str:
    lead = "Every finding has one of these names. Any of them can be [waived](settings.md#waivers)."
    parts = [f"<!-- {NOTICE} -->\n# Rules", lead]
    ordered = sorted(RULES.values(), key=lambda rule: (_section(rule), rule.name))
    for section, rules in groupby(ordered, _section):
        parts.append(f"## {section.capitalize()}")
        for rule in rules:
            text = " ".join(f"{LEVELS[rule.severity]}. {rule.about} {rule.fix}".split())
            body = textwrap.fill(text, 104, break_long_words=False, break_on_hyphens=False)
            parts.append(f"### `{rule.name}`\n{body}")
    return "\n\n".join(parts) + "\n"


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
