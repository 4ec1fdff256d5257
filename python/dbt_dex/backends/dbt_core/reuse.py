"""Spare dbt the two steps of compiling that depend on a text alone.

One turns Jinja into Python, and one puts ephemeral parents into rendered SQL. The rendering
between them, which reads variables and may query the warehouse, is done anew in each command.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from jinja2 import Environment, Undefined

from dbt_dex.backends.dbt_core import private
from dbt_dex.core.memo import Memo

_code, _joined = Memo[object](most=8192), Memo[str](most=4096)


class _Cte(Protocol):
    """An ephemeral parent, as dbt inlines it."""

    sql: str


@contextmanager
def reusing_texts() -> Iterator[None]:
    environments = private.MacroFuzzEnvironment
    translate: Callable[..., object] = environments.compile
    inject: Callable[[str, Sequence[_Cte]], str] = private.inject_ctes_into_sql

    def translated(jinja: Environment, source: object, *more: object, **named: object) -> object:
        # While it parses, dbt gives each node an `Undefined` of its own.
        if more or named or jinja.undefined is not Undefined or not isinstance(source, str):
            return translate(jinja, source, *more, **named)
        return _code.get((type(jinja), source), lambda: translate(jinja, source))

    def injected(sql: str, ctes: Sequence[_Cte]) -> str:
        return _joined.get((sql, *(cte.sql for cte in ctes)), lambda: inject(sql, ctes))

    home = vars(sys.modules[inject.__module__])
    environments.compile, home[inject.__name__] = translated, injected
    try:
        yield
    finally:
        environments.compile, home[inject.__name__] = translate, inject
