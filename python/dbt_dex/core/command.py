"""A command's declaration. The CLI, the operation, the API and the help all come from it."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Generic, Literal

from dbt_dex.core.kinds import (
    FLAG,
    LIST,
    NUMBER,
    SELECTOR,
    TEXT,
    Kind,
    Value,
    choice,
    refuse_unknown,
)


@dataclass(frozen=True)
class Option(Generic[Value]):
    """Read as `run[OPTION]`."""

    name: str
    kind: Kind[Value]
    default: Value
    help: str
    from_environment: bool = False
    """Whether dbt's variable of this name sets it. Those say where to read, not where to write."""
    for_agents: bool = False
    """Whether `dbt-dex mcp` offers it. Not if it takes SQL or a path, shows values, writes a file,
    lifts a limit or accepts a finding."""


SELECT = Option(
    "select", SELECTOR, [], "What to include, in dbt's selector syntax.", for_agents=True
)
EXCLUDE = Option(
    "exclude", SELECTOR, [], "What to leave out, in dbt's selector syntax.", for_agents=True
)
NAMED = Option(
    "selector", TEXT, None, "A selector of selectors.yml, in place of `select`.", for_agents=True
)
SCHEMAS = Option(
    "schemas", LIST, [], "Schemas to read, each `schema` or `database.schema`.", for_agents=True
)
BUDGET = Option("budget", NUMBER, None, "The most cells (rows times columns) to read.")
_STATE_HELP = "The folder of the baseline's manifest.json. Default: .dex/baseline."
STATE = Option("state", TEXT, None, _STATE_HELP, from_environment=True)
AGAINST = Option("against", TEXT, None, "A git ref to compile as the baseline.", for_agents=True)
ALLOW_PRODUCTION = Option(
    "allow_production", FLAG, False, "Use scratch space on a target that is named like production."
)
SUGGEST_TESTS = Option(
    "suggest_tests", TEXT, None, "Write the tests that it finds into this folder of the project."
)
WRITE = Option("write", FLAG, False, "Change the files. Without it, only the diff is printed.")
FORMAT = Option(
    "format", choice("text", "markdown", "json", "sarif", "github"), "text", "Output format."
)
OUTPUT = Option("output", TEXT, None, "Also write the output to this file.")


@dataclass(frozen=True)
class Command:
    """A command and its options. runner/commands.py pairs it with its code."""

    name: str
    help: str
    own_options: list[Option[object]]
    fail_on: str = "never"
    reads: Literal["warehouse", "manifest", "results"] = "warehouse"
    """From the CLI, a command that reads no warehouse neither connects nor imports dbt."""
    is_comment: bool = False
    """Whether its Markdown is cut to fit a comment on a pull request."""
    only_new: bool = False
    """Whether accepted findings cannot fail it."""
    argument: Option[object] | None = None
    """The one of its options that the CLI also takes without a flag."""
    for_agents: bool = False
    """Whether it is a tool of `dbt-dex mcp`. Not if it exists to write files."""

    @property
    def options(self) -> dict[str, Option[object]]:
        text = "Exit 1 on a finding of this severity or worse."
        fail_on = Option(
            "fail_on", choice("never", "error", "warn", "info"), self.fail_on, text, for_agents=True
        )
        named = [NAMED] if SELECT in self.own_options else []
        shared = [*named, FORMAT, fail_on, OUTPUT]
        return {option.name: option for option in [*self.own_options, *shared]}

    def read_options(self, given: Mapping[str, object]) -> dict[str, Any]:
        refuse_unknown(given, self.options, f"option of dex_{self.name}")
        return {
            name: copy(option.default)
            if given.get(name) is None
            else option.kind.read(given[name], f"The option `{name}`")
            for name, option in self.options.items()
        }
