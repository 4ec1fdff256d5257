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
from jinja2.ext import Extension
from jinja2.nodes import Macro as MacroNode
from jinja2.nodes import Node
from jinja2.parser import Parser

from dbt_dex.core.errors import DexError

Macro = Callable[..., Any]


class _Return(BaseException):
    """Carries a macro's return value, as dbt's `return` does."""


def _return(value: object) -> NoReturn:
    raise _Return(value)


def _fail(message: str) -> NoReturn:
    raise DexError(message)


@cache
def _package() -> jinja2.Template:
    """All the macros as one template, which Jinja caches in the temporary folder once compiled."""
    here = Path(__file__).parents[1]
    folder = here / "macros" if (here / "macros").is_dir() else here.parents[1] / "macros"
    text = "".join(path.read_text("utf-8") for path in sorted(folder.rglob("*.sql")))
    try:
        bytecode = _BestEffortCache()
    except (OSError, RuntimeError):
        bytecode = None
    return jinja2.Environment(
        extensions=["jinja2.ext.do", _GenericTests],
        undefined=jinja2.StrictUndefined,
        loader=jinja2.DictLoader({str(folder): text}),
        bytecode_cache=bytecode,
    ).get_template(str(folder))


class _GenericTests(Extension):
    """Skips dbt's `test` blocks, which only dbt runs."""

    tags = {"test"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        parser.stream.skip(2)  # the tag and the test's name
        parser.parse_signature(MacroNode())
        parser.parse_statements(("name:endtest",), drop_needle=True)
        return []


class _BestEffortCache(jinja2.FileSystemBytecodeCache):
    """A cache whose folder may be full or read-only."""

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


class Macros:
    """The `dex` namespace: each attribute is a macro."""

    def __init__(self, context: Mapping[str, Any] | None = None, **replacements: Macro) -> None:
        self.context: dict[str, Any] = {
            **_package().globals,
            "graph": {},
            "modules": SimpleNamespace(re=re, datetime=datetime),
            "zip": zip,
            **(context or {}),
            "tojson": lambda value, sort_keys=False: json.dumps(value, sort_keys=sort_keys),
            "return": _return,
            "dex": self,
        }
        module = _package().new_context(self.context, shared=True)
        list(_package().root_render_func(module))
        self.defined: Mapping[str, Macro] = module.vars  # `make_module` hides names with a `_`
        vars(self).update(replacements, _fail=_fail)

    def __getattr__(self, name: str) -> Macro:
        if not (body := self.defined.get(name)):
            raise AttributeError(name)

        def call(*args: object, **kwargs: object) -> Any:
            try:
                return body(*args, **kwargs)
            except _Return as returned:
                return returned.args[0]

        vars(self)[name] = call
        return call
