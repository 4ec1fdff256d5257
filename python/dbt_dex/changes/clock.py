"""Tell the dates and ids that Jinja took from the clock from those that someone wrote."""

import re
from datetime import UTC, datetime, timedelta

from dbt_dex.project.manifest import Project

LIVE_CLOCK = re.compile(r"\.(now|utcnow|today)\s*\(")
"""Unlike `run_started_at`, it moves on within one run of dbt."""
CLOCK = re.compile(rf"run_started_at|invocation_id|{LIVE_CLOCK.pattern}")
CLOCK_ARITHMETIC = re.compile(r"timedelta|relativedelta|ordinal\s*\(|\.timestamp\s*\(")
_ID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_MOMENT = re.compile(rf"\d{{4}}-\d\d-\d\d(?:[ T]\d[\d:.+-]+)?|{_ID}")
_SLACK = timedelta(minutes=10)
"""How long dbt may take between reading the clock and compiling a model."""


class Clock:
    """The time between the two runs of dbt that compiled a baseline and the project."""

    def __init__(self, before: Project, after: Project) -> None:
        old, new = (side.manifest["metadata"] for side in (before, after))
        self.is_one_run = old.get("invocation_id") == new.get("invocation_id")
        self._then, self._now = (
            _time(str(each.get("generated_at"))) or datetime.now(UTC) for each in (old, new)
        )

    def moved_to_today(self, was: str, now: str, written: str) -> str:
        """The baseline's SQL, with today's value for each that moved just as the clock did.

        A value that stands in `written`, the model's Jinja and variables, is never the clock's.
        """
        todays = [text for text in _MOMENT.findall(now) if text not in written]

        def moved(found: re.Match[str]) -> str:
            old = found[0]
            fitting = (text for text in todays if old not in written and self._fits(old, text))
            return min(fitting, key=lambda text: self._miss(old, text), default=old)

        return _MOMENT.sub(moved, was)

    def _fits(self, old: str, new: str) -> bool:
        was, now = _time(old), _time(new)
        if not (was and now):
            return bool(re.fullmatch(_ID, old) and re.fullmatch(_ID, new))
        if _is_day(old) != _is_day(new):
            return False
        is_whole_days = now - was == self._now.date() - self._then.date()
        return is_whole_days or (not _is_day(old) and self._miss(old, new) < _SLACK)

    def _miss(self, old: str, new: str) -> timedelta:
        was, now = _time(old), _time(new)
        return abs((now - was) - (self._now - self._then)) if was and now else timedelta()


def _is_day(text: str) -> bool:
    return len(text) == len("2000-01-01")


def _time(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
