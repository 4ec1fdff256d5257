"""Find rules by their files. A file whose name starts with `_` is a helper, and no rule."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from dbt_dex.core.rules import Rule

RULE_FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*/[a-z]*.py"))}


def rule_named(name: str) -> Rule:
    return cast(Rule, getattr(_module(name), name.upper()))


@cache
def checks_of(command: str, function: str = "check") -> list[tuple[Rule, Callable[..., Any]]]:
    """Each rule of a command whose file has a function of this name, with that function."""
    names = (name for name, path in RULE_FILES.items() if path.parent.name == command)
    found = ((name, getattr(_module(name), function, None)) for name in names)
    return [(rule_named(name), check) for name, check in found if check]


def _module(name: str) -> ModuleType:
    return import_module(f"{__package__}.{RULE_FILES[name].parent.name}.{name}")
