"""The part of the rows that a user asks a command to keep to, and what it then covered.

measure/slices.py says which rows of which relation those are.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, Self

from typing_extensions import TypedDict

from dbt_dex.core.command import Option
from dbt_dex.core.errors import DexError
from dbt_dex.core.kinds import FRACTION, NUMBER, TEXT, Kind
from dbt_dex.core.phrases import short_name, some
from dbt_dex.core.records import FEWEST_FOR_RANGE, Finding

TOO_FEW = f"fewer than {FEWEST_FOR_RANGE} of its rows are in the slice"
"""Counts and totals of so few would say too much about single rows."""


def _moment(given: object) -> str | None:
    """In UTC, which is also what a time without a zone is taken for, as in dbt."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(str(given).strip())
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
        return moment.isoformat(" ", "seconds")
    return None


def _share(given: object) -> float | None:
    text = str(given).strip()
    hundredths = NUMBER.parse(text.removesuffix("%")) if text.endswith("%") else None
    share = hundredths / 100 if hundredths else FRACTION.parse(text)
    return share if share and share < 1 else None


_MOMENT = Kind("time", "a date or a time, such as `2024-01-31` or `2024-01-31 12:00:00`", _moment)
_SHARE = Kind(
    "share",
    "a share of the keys between 0 and 1, such as `0.01` or `1%` (for a span of time, as in dbt's"
    ' own `--sample "3 days"`, give `event_time_start` and `event_time_end`)',
    _share,
)
WHERE = Option("where", TEXT, None, "Look only at the rows that meet this SQL condition.")
EVENT_TIME_START = Option(
    "event_time_start", _MOMENT, None, "Look only at rows whose `event_time` is this or later."
)
EVENT_TIME_END = Option(
    "event_time_end", _MOMENT, None, "Look only at rows whose `event_time` is before this."
)
SAMPLE = Option(
    "sample", _SHARE, None, "Look only at this share of the keys, such as 1%.", for_agents=True
)
SLICING = (WHERE, EVENT_TIME_START, EVENT_TIME_END, SAMPLE)
Read = Literal["slice", "whole", "nothing"]


class Covered(TypedDict):
    """How much one command read of a model, or of the rows that enter one of its joins."""

    node: str
    part: str
    join: str | None
    read: Read
    by: list[str]
    """Those of `where`, `event_time` and `sample` that applied."""


@dataclass(frozen=True)
class Slice:
    """What was asked for. Whatever reads rows adds to `covered`."""

    where: str | None
    start: str | None
    end: str | None
    sample: float | None
    covered: list[Covered] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """The checks that mean nothing on a slice, and were not made."""

    @classmethod
    def of(cls, options: Mapping[str, object]) -> Self | None:
        def given(option: Option[object]) -> str | None:
            return None if options.get(option.name) is None else str(options[option.name])

        where, start, end, sample = map(given, SLICING)
        if start and end and start >= end:
            raise DexError("`event_time_start` must be before `event_time_end`, which is left out.")
        if not (where or start or end or sample):
            return None
        return cls(where, start, end, float(sample) if sample else None)

    def cover(
        self, part: str, node: str, read: Read, by: Iterable[str] = (), join: str | None = None
    ) -> None:
        self.covered.append(Covered(node=node, part=part, join=join, read=read, by=list(by)))

    def record(self) -> dict[str, object]:
        asked = self.where, self.start, self.end, self.sample
        covered = sorted(self.covered, key=lambda c: (c["node"], c["part"], c["join"] or ""))
        options = {option.name: value for option, value in zip(SLICING, asked, strict=True)}
        return {**options, "covered": covered, "left_out": self.left_out}

    def in_words(self) -> str:
        bounds = [f"from {self.start}"] if self.start else []
        bounds += [f"before {self.end}"] if self.end else []
        asked = [f"where {self.where}"] if self.where else []
        asked += [f"event time {' and '.join(bounds)} UTC"] if bounds else []
        asked += [f"a sample of {100 * self.sample:g}% of the keys"] if self.sample else []
        lines = [f"This covers only a slice ({'; '.join(asked)}), and says nothing of other rows."]
        labels = {"slice": "Judged in the slice", "whole": "Judged whole", "nothing": "Not judged"}
        for read, label in labels.items():
            if names := sorted({_named(each) for each in self.covered if each["read"] == read}):
                lines.append(f"{label}: {some(names)}.")
        if self.left_out:
            lines.append(f"Left out, as they need all rows: {'; '.join(self.left_out)}.")
        return " ".join(lines)


def mark_as_of_slice(finding: Finding) -> None:
    """Its counts are not those of the whole, so they cannot make an accepted finding worse."""
    finding["message"] = f"In the slice: {finding['message']}"
    finding["exact"] = False
    finding.pop("share", None)


def _named(covered: Covered) -> str:
    name = short_name(covered["node"])
    return f"the join of {name} to {covered['join']}" if covered["join"] else name
