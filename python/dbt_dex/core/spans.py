"""Lengths and periods of time, such as the `late_by` of a model or the size of its batches."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from dbt_dex.core.kinds import Kind

UNITS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")


class CursorSpan(NamedTuple):
    """A distance between two values of a cursor."""

    amount: int
    unit: str | None
    """None for a plain number: days on a time, or else the cursor's own unit."""


def read_span(given: object) -> CursorSpan | None:
    found = re.fullmatch(r"(\d{1,9})\s*([a-z]*?)s?", str(given).strip().lower())
    if not found:
        return None
    units = [unit for unit in UNITS if unit.startswith(found[2])]
    if found[2] and len(units) != 1:
        return None
    return CursorSpan(int(found[1]), units[0] if found[2] else None)


SPAN = Kind("span", "a whole number and a unit, such as `3 days` or `36 hours`", read_span)


def period_start(moment: datetime, size: str, offset: int = 0) -> datetime:
    """The start of the hour, day, month or year that is so many on from this moment's."""
    start = moment.replace(minute=0, second=0, microsecond=0)
    if size == "hour":
        return start + timedelta(hours=offset)
    if size == "day":
        return start.replace(hour=0) + timedelta(offset)
    months = start.year * 12 + (start.month - 1 + offset if size == "month" else offset * 12)
    return start.replace(year=months // 12, month=months % 12 + 1, day=1, hour=0)


def in_utc(value: date) -> datetime:
    """A date, or a time without a zone, is taken to be in UTC, as dbt takes it."""
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
