"""A cursor for BigQuery, whose handle is a client that runs jobs. A dry run prices each one."""

from importlib import import_module
from typing import Any

from dbt_dex.backends.dbt_core import private
from dbt_dex.backends.dbt_core.meter import Meter
from dbt_dex.core.errors import QueryError

MINIMUM_BYTES = 10 * 2**20
"""The least that a query is billed for each table that it reads."""
_FREE = ("drop ", "create schema ")
"""These read nothing, and cleaning up must not depend on a dry run."""

_running: dict[int, Any] = {}
"""The job that each client waits for, by the client's id."""


class Cursor:
    """It keeps to the profile's limits, as the adapter would, but logs no error's text."""

    def __init__(self, client: Any, adapter: Any, meter: Meter) -> None:
        self._client, self._adapter, self._meter = client, adapter, meter
        self._profile = adapter.config.credentials
        self._rows: Any = []
        self.description: list[tuple[str]] = []

    def execute(self, sql: str) -> None:
        price = 0 if sql.startswith(_FREE) else self._price(sql)
        room, limit = self._meter.hold(price), self._profile.maximum_bytes_billed
        # A dry run can fall short, as on external tables, so the job is held to the cap as well.
        ours = room is not None and not (limit and limit <= room)
        try:
            job = self._run(sql, max(room or 0, 1) if ours else limit)
        except Exception as error:
            reasons = [each.get("reason") for each in getattr(error, "errors", [])]
            if ours and "bytesBilledLimitExceeded" in reasons:
                self._meter.overran(price, room or 0)
            if reasons and not {"stopped", "timeout"} & set(reasons):  # these may yet be billed
                self._meter.settle(price, 0)
            if "bytesBilledLimitExceeded" in reasons:  # the client calls this a server's error
                raise QueryError("over the profile's `maximum_bytes_billed`") from None
            raise
        self._meter.settle(price, job.total_bytes_billed or 0)
        self.description = [(field.name,) for field in self._rows.schema or []]

    def fetchall(self) -> list[Any]:
        return [row.values() for row in self._rows]

    def _price(self, sql: str) -> int:
        job = self._submit(sql, dry_run=True, use_query_cache=False)
        read = job.total_bytes_processed or 0
        return read and max(read, MINIMUM_BYTES * max(len(job.referenced_tables), 1))

    def _run(self, sql: str, limit: int | None) -> Any:
        job = _running[id(self._client)] = self._submit(sql, maximum_bytes_billed=limit or None)
        try:
            self._rows = job.result()
        except KeyboardInterrupt:
            job.cancel()
            raise
        finally:
            del _running[id(self._client)]
        return job

    def _submit(self, sql: str, **options: Any) -> Any:
        profile, labels = self._profile, self._adapter.connections.get_labels_from_query_comment()
        seconds = profile.job_execution_timeout_seconds
        options |= {
            "use_legacy_sql": False,
            "labels": {**labels, "dbt_invocation_id": private.get_invocation_id()},
            "job_timeout_ms": int(seconds * 1000) if seconds else None,
            "priority": profile.priority and profile.priority.upper(),
            "reservation": getattr(profile, "reservation", None),
        }
        given = {name: value for name, value in options.items() if value is not None}
        config = import_module("google.cloud.bigquery").QueryJobConfig(**given)
        patience = profile.job_creation_timeout_seconds
        return self._client.query(sql, job_config=config, timeout=patience)


def cancel(handle: Any) -> bool:
    """Cancel the job that this handle waits for, and say whether there was one."""
    job = _running.get(id(handle))
    if job is not None:
        job.cancel()
    return job is not None
