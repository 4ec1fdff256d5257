"""The warehouse, reached through the user's dbt adapter."""

import contextvars
import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from dbt.adapters.events.types import SQLQuery
from dbt_common.events.functions import fire_event

from dbt_dex.errors import DexError, QueryError
from dbt_dex.sql.guard import require_select
from dbt_dex.warehouse import Item, Outcome


class Connection:
    """Statements go to the driver's cursor, since `adapter.execute` logs an error's text."""

    def __init__(self, adapter: Any, traits: dict[str, Any]) -> None:
        self.adapter = adapter
        self.traits = traits
        self.dialect: str | None = traits["dialect"]

    def query(self, sql: str) -> list[list[Any]]:
        require_select(sql, self.dialect)
        begin = self.traits["read_only"]
        fire_event(SQLQuery(conn_name="dex", sql=sql))
        if not begin:
            return self._send(sql)
        try:
            self._send(begin)
            return self._send(sql)
        finally:
            with suppress(QueryError):
                self._send("rollback")

    def each(self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        pending = iter(list(enumerate(items)))
        outcomes: dict[int, Outcome] = {}
        stop = threading.Event()

        def worker() -> None:
            try:
                with self.adapter.connection_named("dex"):
                    while not stop.is_set() and (entry := next(pending, None)):
                        outcomes[entry[0]] = work(entry[1])
            except BaseException:
                stop.set()
                raise

        threads = self.adapter.config.threads
        with ThreadPoolExecutor(threads) as pool:
            workers = [pool.submit(contextvars.copy_context().run, worker) for _ in range(threads)]
            try:
                for future in workers:
                    future.result()
            except KeyboardInterrupt:
                stop.set()
                self.adapter.cancel_open_connections()
                raise
        return [outcomes[index] for index in sorted(outcomes)]

    def _handle(self) -> Any:
        try:
            return self.adapter.connections.get_thread_connection().handle
        except Exception as error:
            raise DexError(
                f"Cannot connect to the warehouse: {error}\nCheck the target with `dbt debug`,"
                " and close any other program that holds a database file open."
            ) from None

    def _send(self, sql: str) -> list[list[Any]]:
        handle = self._handle()
        try:
            cursor = handle.cursor()
            cursor.execute(sql)
            return [list(row) for row in cursor.fetchall()] if cursor.description else []
        except Exception as error:
            raise QueryError(_kind(error)) from None


def _kind(error: BaseException) -> str:
    """The driver's class of error in words, such as `invalid text representation`."""
    name = type(error.__cause__ or error).__name__.replace("Exception", "Error")
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
