"""Keep values out of dbt's log, which holds each statement and the text of each error."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from dbt_dex.backends.dbt_core import private
from dbt_dex.sql.leaves import WORD

_silent = ContextVar("dex_silent", default=False)
_installing = threading.Lock()


@contextmanager
def unlogged() -> Iterator[None]:
    """dbt logs and prints nothing of what this thread does."""
    with _installing:
        private.mute_loggers(_silent.get)
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


class StatementLog:
    """Writes statements to dbt's log, but for those that may hold a value."""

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
        private.fire_event(private.SQLQuery(conn_name="dex", sql=sql))
