"""The dbt plugin: it gives every adapter the methods that operations and tests call.

dbt marks its plugin API experimental. All use of it is here, and the CLI does not depend on it.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dbt.plugins.manager import dbtPlugin

_METHODS = {"dex", "dex_gate"}


class Dex(dbtPlugin):  # type: ignore[misc]
    def initialize(self) -> None:
        with suppress(Exception):  # whatever changes in dbt, unrelated commands must still run
            from dbt.adapters.base import BaseAdapter

            BaseAdapter.dex, BaseAdapter.dex_gate = _operation, _gate
            _expose(BaseAdapter, enabled=not os.environ.get("DEX_NO_PLUGIN"))


def _expose(adapter_class: Any, enabled: bool) -> None:
    others = adapter_class._available_ - _METHODS
    adapter_class._available_ = others | _METHODS if enabled else others
    for subclass in adapter_class.__subclasses__():
        _expose(subclass, enabled)


def _operation(
    adapter: Any, command: str, options: dict[str, Any], show: Callable[[str], object] | None
) -> object:
    """Show a command's output and fail as it asks. With no `show`, return its envelope."""
    from dbt_dex.commands import execute
    from dbt_dex.errors import DexError

    with _site(adapter) as site:
        output = execute(site, command, options)
        if not show:
            return output.envelope
        show(output.text)
        if output.failure:
            raise DexError(output.failure)
    return None


def _gate(adapter: Any, *arguments: Any) -> object:
    from dbt_dex.commands import gate

    with _site(adapter) as site:
        return gate(site, *arguments)


@contextmanager
def _site(adapter: Any) -> Iterator[Any]:
    from dbt_common.exceptions import DbtRuntimeError

    from dbt_dex.crashes import explained
    from dbt_dex.dbt.session import open_site
    from dbt_dex.errors import DexError

    try:
        with explained():
            yield open_site(adapter)
    except DexError as error:
        raise DbtRuntimeError(str(error)) from None
