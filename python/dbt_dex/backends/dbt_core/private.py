"""Every use of dbt-core that is not its documented API."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any


def plugin_class(methods: Mapping[str, Callable[..., object]]) -> type:
    """A dbt plugin that lets macros call these methods of any adapter."""
    from dbt.plugins.manager import dbtPlugin

    def expose(adapter_class: Any) -> None:
        others = adapter_class._available_ - methods.keys()
        adapter_class._available_ = frozenset(
            others if os.getenv("DEX_NO_PLUGIN") else {*others, *methods}
        )
        for subclass in adapter_class.__subclasses__():
            expose(subclass)

    class Dex(dbtPlugin):  # type: ignore[misc]
        def initialize(self) -> None:
            with suppress(Exception):  # whatever changes in dbt, unrelated commands must still run
                from dbt.adapters.base import BaseAdapter

                for name, method in methods.items():
                    setattr(BaseAdapter, name, method)
                expose(BaseAdapter)

    return Dex


def as_dbt_error(message: str) -> Exception:
    from dbt_common.exceptions import DbtRuntimeError

    error: Exception = DbtRuntimeError(message)
    return error
