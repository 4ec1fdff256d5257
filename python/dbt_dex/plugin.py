"""The dbt plugin: it gives every adapter the method `dex`, which the operations call.

dbt marks its plugin API experimental. All use of it is here, and the CLI does not depend on it.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from dbt.plugins.manager import dbtPlugin


class Dex(dbtPlugin):  # type: ignore[misc]
    def initialize(self) -> None:
        with suppress(Exception):  # whatever changes in dbt, unrelated commands must still run
            from dbt.adapters.base import BaseAdapter

            BaseAdapter.dex = _operation
            _expose(BaseAdapter, enabled=not os.environ.get("DEX_NO_PLUGIN"))


def _expose(adapter_class: Any, enabled: bool) -> None:
    others = adapter_class._available_ - {"dex"}
    adapter_class._available_ = others | {"dex"} if enabled else others
    for subclass in adapter_class.__subclasses__():
        _expose(subclass, enabled)


def _operation(
    adapter: Any, command: str, options: dict[str, Any], show: Callable[[str], object]
) -> None:
    from dbt_common.exceptions import DbtRuntimeError

    from dbt_dex.commands import execute
    from dbt_dex.dbt.session import open_site
    from dbt_dex.errors import DexError

    try:
        output = execute(open_site(adapter), command, options)
    except DexError as error:
        raise DbtRuntimeError(str(error)) from None
    show(output.text)
    if output.failure:
        raise DbtRuntimeError(output.failure)
