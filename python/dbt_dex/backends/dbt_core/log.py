"""Keep values out of dbt's log, which holds each statement and the text of each error."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from dbt.adapters.events.types import SQLQuery
from dbt_common.events.event_manager_client import get_event_manager
from dbt_common.events.functions import fire_event

from dbt_dex.sql.leaves import WORD

_silent = ContextVar("dex_silent", default=False)
_installing = threading.Lock()


class _UnlessSilent:
    def __init__(self, accepts: Callable[[Any], bool]) -> None:
        self._accepts = accepts

    def __call__(self, event: Any) -> bool:
        return not _silent.get() and self._accepts(event)


@contextmanager
def unlogged() -> Iterator[None]:
    """dbt logs and prints nothing of what this thread does."""
    with _installing:
        for logger in get_event_manager().loggers:
            if not isinstance(logger.filter, _UnlessSilent):
                logger.filter = _UnlessSilent(logger.filter)
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


class StatementLog:
    def __init__(self) -> None:
        self._signs: frozenset[str] = frozenset()

    def withhold(self, texts: Iterable[str]) -> None:
        """A text is known by its longest word, which no way of quoting it changes."""
        self._signs |= {max(WORD.findall(t.lower()), key=len, default=t) for t in texts}

    def write(self, sql: str) -> None:
        if self._signs:
            words = set(WORD.findall(sql.lower()))
            if any(s in words if WORD.fullmatch(s) else s in sql for s in self._signs):
                sql = "-- not logged: it may hold a value that a macro read from the warehouse"
        fire_event(SQLQuery(conn_name="dex", sql=sql))
