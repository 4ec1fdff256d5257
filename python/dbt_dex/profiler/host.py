"""Run the package's Jinja macros from Python, with or without dbt.

Logic that must work without Python exists once, as macros. They ship in the wheel and are
compiled here, so that the CLI needs no `dbt deps`, static commands need no dbt, and Python can
replace the few macros that it does better.
"""

import datetime
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import jinja2

from dbt_dex.core.errors import DexError

Macro = Callable[..., Any]
_DEFINITION = re.compile(r"^\{% macro (\w+)(\(.*?^\{% endmacro %\})", re.MULTILINE | re.DOTALL)


class _Return(BaseException):
    """Carries a macro's return value, as dbt's `return` does."""


def _return(value: object) -> NoReturn:
    raise _Return(value)


def _fail(message: str) -> NoReturn:
    raise DexError(message)


@cache
def sources() -> dict[str, str]:
    """Each macro's text from its argument list on, by name."""
    here = Path(__file__).parents[1]
    folder = here / "macros" if (here / "macros").is_dir() else here.parents[1] / "macros"
    texts = (path.read_text("utf-8") for path in folder.rglob("*.sql"))
    return {name: rest for text in texts for name, rest in _DEFINITION.findall(text)}


@cache
def _environment() -> jinja2.Environment:
    try:  # compiling takes half a second a run without Jinja's cache in the temporary folder
        bytecode = _BestEffortCache()
    except (OSError, RuntimeError):
        bytecode = None
    loader = jinja2.FunctionLoader(lambda name: ("{% macro body" + sources()[name], name, None))
    return jinja2.Environment(
        extensions=["jinja2.ext.do"],
        undefined=jinja2.StrictUndefined,
        loader=loader,
        bytecode_cache=bytecode,
    )


class _BestEffortCache(jinja2.FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


class Macros:
    """The `dex` namespace: each attribute is a macro, compiled on first use."""

    def __init__(self, context: Mapping[str, Any] | None = None, **replacements: Macro) -> None:
        self.context: dict[str, Any] = {
            **_environment().globals,
            "graph": {},
            "modules": SimpleNamespace(re=re, datetime=datetime),
            "zip": zip,
            **(context or {}),
            "tojson": lambda value, sort_keys=False: json.dumps(value, sort_keys=sort_keys),
            "return": _return,
            "dex": self,
        }
        vars(self).update(replacements, _fail=_fail)

    def __getattr__(self, name: str) -> Macro:
        if name not in sources():
            raise AttributeError(name)
        template = _environment().get_template(name)
        body = vars(template.make_module(self.context, shared=True))["body"]

        def call(*args: object, **kwargs: object) -> Any:
            try:
                return body(*args, **kwargs)
            except _Return as returned:
                return returned.args[0]

        vars(self)[name] = call
        return call
