"""Find where SQL reads the warehouse's clock, and stop that clock, so that two runs agree."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from sqlglot import exp

from dbt_dex.sql.patching import code_matches, patched
from dbt_dex.sql.quoting import bare_code

_TIME = re.compile(
    r"(?i)(?<![\w.])(?:(?:(?:get_)?current|transaction|statement)_timestamp\b(?:\s*\(\s*\d*\s*\))?"
    r"|now\s*\(\s*\)|(?P<local>localtimestamp\b(?:\s*\(\s*\d*\s*\))?|(?:get|sys)date\s*\(\s*\)))"
)
_DAY = re.compile(
    r"""(?i)(?<![\w.])(?:current_date\b(?:\s*\(\s*(?:['"][\w/+:-]+['"]\s*)?\))?|today\s*\(\s*\))"""
)
_CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentDatetime, exp.Localtimestamp)


def is_clock(node: exp.Expr) -> bool:
    named = isinstance(node, exp.Anonymous) and f"{node.name}()"
    return isinstance(node, _CLOCKS) or bool(named and (_TIME.match(named) or _DAY.match(named)))


def reads_clock(sql: str, dialect: str | None) -> bool:
    return any(_readings(pattern, sql, dialect) for pattern in (_TIME, _DAY))


def _readings(pattern: re.Pattern[str], sql: str, dialect: str | None) -> list[re.Match[str]]:
    if not (found := list(pattern.finditer(sql))):
        return []
    bare = bare_code(sql, dialect)
    if bare is None or "[" in bare or "@" in bare:  # either begins a name on some engines
        return code_matches(pattern, sql, dialect)
    return [match for match in found if bare[match.start()] != " "]


@dataclass(frozen=True)
class FixedClock:
    """The SQL that takes the place of each reading of the clock."""

    time: str
    local_time: str
    """For a reading with no time zone, such as `localtimestamp`."""
    day: str | None = None
    """None leaves `current_date` as it is."""

    @classmethod
    def now(cls, dialect: str | None) -> Self:
        moment = datetime.now(UTC).isoformat(" ", "seconds")
        time = exp.cast(exp.Literal.string(moment), "timestamptz")
        local_time = exp.Cast(this=time.copy(), to=exp.DataType.build("timestamp"))
        return cls(time.sql(dialect), local_time.sql(dialect))

    @classmethod
    def at(cls, moment: datetime, dialect: str | None) -> Self:
        time = exp.cast(exp.Literal.string(str(moment)), "timestamptz").sql(dialect)
        day = exp.cast(exp.Literal.string(str(moment.date())), "date").sql(dialect)
        return cls(time, time, day)

    def put_in(self, sql: str, dialect: str | None) -> str:
        patches = [
            (*found.span(), self.local_time if found["local"] else self.time)
            for found in _readings(_TIME, sql, dialect)
        ]
        if self.day:
            patches += [(*found.span(), self.day) for found in _readings(_DAY, sql, dialect)]
        return patched(sql, patches)
