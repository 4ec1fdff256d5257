"""The schema that a run writes to, and the sweep of those that killed runs have left."""

import hashlib
import os
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dbt_dex.backends.dbt_core.connection import Connection
from dbt_dex.core.errors import NoScratch, QueryError

_NAME = re.compile(r"(?i)dex_scratch_(?P<time>\d{10})_(?P<host>[0-9a-f]{6})_(?P<pid>\d+)")
ABANDONED_AFTER = 24 * 3600
"""Seconds after which another machine's schema is swept. Before that it may be a live shard's."""


@contextmanager
def scratch_schema(connection: Connection, notes: list[str]) -> Iterator[str]:
    adapter = connection.adapter
    database = adapter.config.credentials.database

    def relation(name: str | None, **quoting: bool) -> Any:
        policy = {**adapter.config.quoting, **quoting}
        return adapter.Relation.create(database, name, quote_policy=policy).without_identifier()

    def send(template: str, name: str, **quoting: bool) -> None:
        place = relation(name, **quoting).include(database=connection.traits["schema_has_database"])
        connection.write(template.format(ddl_name(place)), name)

    def drop(name: str, **quoting: bool) -> None:
        try:
            send("drop schema if exists {} cascade", name, **quoting)
        except QueryError as error:
            notes.append(f"Could not drop the scratch schema {name}: {error}.")

    connection.connect()
    listed = relation(None).include(database=True, schema=False, identifier=False)
    # Snowflake takes the name as SQL, and DuckDB as text.
    is_text = not database or connection.dialect == "duckdb"
    for old in adapter.list_schemas(database if is_text else str(listed)):
        if is_abandoned(old):
            notes.append(f"Swept the scratch schema {old}, which a killed run had left.")
            drop(old, schema=True)  # as the catalog spells it
    schema = scratch_name()
    try:
        try:
            send(connection.traits["create_scratch"], schema)
        except QueryError as error:
            raise NoScratch(
                f"Cannot create a scratch schema in {database}: {error}. Choose a target that may"
                " create schemas."
            ) from None
        yield schema
    finally:
        connection.reset()
        drop(schema)


def ddl_name(relation: Any) -> str:
    """Athena's DDL, but for CREATE TABLE AS, is Hive's: backticks and no catalog."""
    return str(getattr(relation, "render_hive", relation.render)())


def scratch_name() -> str:
    return f"dex_scratch_{int(time.time())}_{_host()}_{os.getpid()}"


def is_abandoned(schema: str) -> bool:
    if not (match := _NAME.fullmatch(schema)):
        return False
    if match["host"].lower() != _host() or os.name != "posix":
        return time.time() - int(match["time"]) > ABANDONED_AFTER
    try:
        with suppress(PermissionError):
            os.kill(int(match["pid"]), 0)
    except (ProcessLookupError, OverflowError):
        return True
    return False


def _host() -> str:
    """Where a process id means one process. Containers can share a host name but not their ids."""
    parts = [socket.gethostname()]
    with suppress(OSError):  # only Linux has these
        parts.append(str(Path("/proc/self/ns/pid").readlink()))
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text("ascii"))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]
