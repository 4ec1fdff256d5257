"""Which tools there are and what each takes, all from declarations."""

import re
from collections.abc import Mapping

from dbt_dex.core.command import Command, Option
from dbt_dex.core.errors import DexError
from dbt_dex.core.kinds import COUNT, FLAG, FRACTION, LIST, NUMBER, SELECTOR, TEXT, refuse_unknown
from dbt_dex.runner.commands import COMMANDS

NAME = Option("name", TEXT, None, "A model, source table, seed or `schema.table`.", for_agents=True)
LEFT = Option("left", TEXT, None, NAME.help, for_agents=True)
RIGHT = Option("right", TEXT, None, NAME.help, for_agents=True)
ID = Option("id", COUNT, None, "The `id` that an answer gave the finding.", for_agents=True)
RULE = Option("rule", TEXT, None, "The name of the rule.", for_agents=True)
PATH = Option("path", TEXT, None, "A path from an answer's `left_out`.", for_agents=True)
START = Option("start", NUMBER, 0, "How many items or characters to skip.", for_agents=True)
DETAILS = [
    Command("table", "Show one table of the stored map: its grain, columns and joins.", [NAME]),
    Command("joins", "Show how two tables of the stored map join, and the orphans.", [LEFT, RIGHT]),
    Command("finding", "Show one finding in full, with any invented rows that prove it.", [ID]),
    Command("explain", "Explain a rule, with its fix and examples.", [RULE]),
    Command("more", "Show a part that the last answer of a tool left out.", [PATH, START]),
]
"""These only read what a command has found. Each needs all of its options that have no default."""
TOOLS = {tool.name: tool for tool in [*(c for c in COMMANDS.values() if c.for_agents), *DETAILS]}

_JSON_TYPES = {FLAG.name: "boolean", COUNT.name: "integer"}
_JSON_TYPES |= dict.fromkeys((NUMBER.name, FRACTION.name), "number")
_NO_NAME = re.compile(r"""[{}();'"`\x00-\x1f]|(^|\s)-|^:""")
"""What SQL and Jinja need, what a program would take for a flag, and git's search by message."""


def offered(tool: Command) -> dict[str, Option[object]]:
    options = tool.own_options if tool in DETAILS else tool.options.values()
    return {option.name: option for option in options if option.for_agents}


def description(tool: Command) -> str:
    """Its help, less the promise of any option that is not offered."""
    withheld = [n for n in tool.options if f"`{n}`" in tool.help and n not in offered(tool)]
    return " ".join([tool.help, *(f"Only the CLI takes `{name}`." for name in withheld)])


def input_schema(tool: Command) -> dict[str, object]:
    return {
        "type": "object",
        "properties": {name: _schema(option) for name, option in offered(tool).items()},
        "required": _required(tool),
        "additionalProperties": False,
    }


def read_arguments(tool: Command, given: Mapping[str, object]) -> dict[str, object]:
    """The arguments, checked here since a client need not keep to the schema."""
    options = offered(tool)
    for name in given.keys() & tool.options.keys() - options.keys():
        raise DexError(f"`{name}` is not offered to agents. The user can give it to the CLI.")
    refuse_unknown(given, options, f"argument of `{tool.name}`")
    for name in (name for name in _required(tool) if given.get(name) is None):
        raise DexError(f"`{tool.name}` needs the argument `{name}`.")
    values = {
        name: options[name].kind.read(value, f"The argument `{name}`")
        for name, value in given.items()
        if value is not None
    }
    if tool not in DETAILS:
        for name, value in values.items():
            words = value if isinstance(value, list) else [value]
            if any(_NO_NAME.search(str(word)) for word in words):
                raise DexError(f"The argument `{name}` takes plain names: no SQL, Jinja or flags.")
    return values


def _required(tool: Command) -> list[str]:
    return [o.name for o in tool.own_options if o.default is None] if tool in DETAILS else []


def _schema(option: Option[object]) -> dict[str, object]:
    kind = option.kind
    schema: dict[str, object] = {"type": _JSON_TYPES.get(kind.name, "string")}
    if kind in (LIST, SELECTOR):
        schema = {"type": "array", "items": schema}
    if kind.choices:
        schema["enum"] = list(kind.choices)
    if option.default:
        schema["default"] = option.default
    return schema | {"description": option.help}
