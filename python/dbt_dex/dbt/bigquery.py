"""A cursor for BigQuery, whose handle is a client that runs jobs."""

from importlib import import_module
from typing import Any

_running: dict[int, Any] = {}
"""The job that each client waits for, by the client's id."""


class Cursor:
    """It keeps to the profile's limits, as the adapter would, but logs no error's text."""

    def __init__(self, client: Any, credentials: Any) -> None:
        self._client, self._credentials = client, credentials
        self._rows: Any = []
        self.description: list[tuple[str]] = []

    def execute(self, sql: str) -> None:
        config = import_module("google.cloud.bigquery").QueryJobConfig(**self._options())
        job = _running[id(self._client)] = self._client.query(sql, job_config=config)
        try:
            self._rows = job.result()
        except KeyboardInterrupt:
            job.cancel()
            raise
        finally:
            del _running[id(self._client)]
        self.description = [(field.name,) for field in self._rows.schema or []]

    def fetchall(self) -> list[Any]:
        return [row.values() for row in self._rows]

    def _options(self) -> dict[str, Any]:
        profile = self._credentials
        seconds = profile.job_execution_timeout_seconds
        options = {
            "maximum_bytes_billed": profile.maximum_bytes_billed,
            "job_timeout_ms": seconds and int(seconds * 1000),
            "priority": profile.priority and profile.priority.upper(),
            "reservation": getattr(profile, "reservation", None),
        }
        return {"use_legacy_sql": False} | {name: value for name, value in options.items() if value}


def cancel(handle: Any) -> bool:
    """Cancel the job that this handle waits for, and say whether there was one."""
    job = _running.get(id(handle))
    if job is not None:
        job.cancel()
    return job is not None
