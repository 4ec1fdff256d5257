"""Values at which two spellings of nearly the same thing part ways.

For `amount > 25` they are 25 and its neighbours, zero, negatives and fractions. For
`day < '2025-04-01'` they are that midnight, the second and the noon before, and a year later.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from random import Random
from string import ascii_lowercase

from dbt_dex.sql.types import named
from dbt_dex.witness.domains import NUMBERS
from dbt_dex.witness.inputs import Cell

_NUMBER = re.compile(r"-?\d{1,12}(?:\.\d{1,9})?")
_DATE = re.compile(r"\d{4}-\d\d(-\d\d)?")
# Halves and eighths are exact in a float, so that they bring no rounding of their own.
_NUMBERS = ("0", "0", "1", "-1", "2", "3", "7", "-7", "0.5", "2.5", "-2.5", "1.125", "1001")
_NUDGES = ("0", "0", "0", "0", "1", "-1", "0.5", "-0.5", "0.01", "-0.01")
_DAYS = ("2024-01-01", "2024-01-07", "2024-01-31", "2024-02-29", "2023-12-31", "2024-12-30")
_DAY = 86_400
_SECONDS = (0, 0, 0, 0, 1, -1, -0.5, 1800, _DAY / 2, -_DAY / 2, _DAY - 1, _DAY, -_DAY)
_UNITS = (1, 60, 3600, _DAY, _DAY, _DAY, 7 * _DAY)
_TEXTS = ("", "", " ", "a", "A", "b", " a", "a ", "a b", "Ab", "1", "01", "10", "9")
_DIGITS = {"tinyint": 2, "utinyint": 2, "smallint": 4, "usmallint": 4, "bigint": 12}


class EdgeValues:
    """Draws values for one column from the literals that it meets."""

    def __init__(self, cell: Cell, family: str, literals: list[str], dialect: str | None) -> None:
        """`family` is the cell's own, or the one that its text is cast to."""
        self._family, self._type = family, named(cell.type, dialect)
        self._texts = [text for text in literals if text.isprintable() and "{" not in text]
        self._moments = [moment for text in self._texts if (moment := _moment(text))]
        plain = (text for text in self._texts if not _DATE.match(text))
        self._numbers = [Decimal(n) for text in plain for n in _NUMBER.findall(text)[:1]]
        years = (int(number) for number in self._numbers if 1900 < number < 2100)
        self._moments += [datetime(year + n, 1, 1) for year in years for n in (0, 1)]

    def draw(self, rng: Random, others: list[str]) -> str | None:
        """`others` are values that it may be compared with. None if it has nothing to offer."""
        if self._family in NUMBERS:
            return self._fitted(self._number(rng, others))
        if self._family in ("date", "timestamp"):
            with suppress(OverflowError, ValueError):
                moment = self._time(rng, others)
                return str(moment.date() if self._family == "date" else moment)
        return self._text(rng, others) if self._family == "string" else None

    def _number(self, rng: Random, others: list[str]) -> Decimal:
        if rng.random() < (0.3 if self._numbers else 0.7):
            return Decimal(rng.choice(_NUMBERS))
        peers = [Decimal(text) for text in others if _NUMBER.fullmatch(text)]
        value = rng.choice(self._numbers or peers or [Decimal(0)])
        if rng.random() < 0.4:  # what is compared may be a sum or a product
            other = rng.choice(rng.choice([self._numbers, peers]) or [value])
            ratio = value / other if other else value
            value = rng.choice([value + other, value - other, value * other, ratio, -value, other])
        return value + Decimal(rng.choice(_NUDGES))

    def _fitted(self, number: Decimal) -> str | None:
        """As the column's type would hold it."""
        digits, scale = _DIGITS.get(self._type.base, 9), 0 if self._family == "integer" else 3
        if self._type.base == "decimal" and len(sizes := self._type.sizes) == 2:
            digits, scale = min(sizes[0] - sizes[1], 12), min(sizes[1], 6)
        if abs(number) + 1 > 10**digits or (number < 0 and self._type.base.startswith("u")):
            return None
        return f"{round(number, scale).normalize() + 0:f}"

    def _time(self, rng: Random, others: list[str]) -> datetime:
        peers = [moment for text in others if (moment := _moment(text))]
        starts = rng.choice([self._moments, self._moments or peers, self._moments or peers, peers])
        if not starts or rng.random() < 0.15:
            starts = list(map(datetime.fromisoformat, _DAYS))
        moment, action = rng.choice(starts), rng.random()
        count = int(rng.choice(self._numbers or [Decimal(1)])) * rng.choice([1, -1])
        if action < 0.15:
            moment = _months_later(moment, rng.choice([12, -12, 1, -1, 3]))
        elif action < 0.25:
            moment = _months_later(moment, rng.choice([count, count - 1, 12 * count]))
        elif action < (0.7 if self._numbers else 0.35):
            moment += timedelta(seconds=count * rng.choice(_UNITS))
        moment += timedelta(seconds=rng.choice(_SECONDS))
        if not 1900 < moment.year < 2200 and moment not in self._moments:
            raise ValueError  # a calendar up to such a day would be long
        return moment

    def _text(self, rng: Random, others: list[str]) -> str:
        if self._numbers and rng.random() < 0.25:  # it may be a length
            length = int(abs(rng.choice(self._numbers))) + rng.choice([0, 1, -1])
            return (ascii_lowercase * 10)[: max(length, 0)]
        texts = rng.choice([self._texts, self._texts, others])
        if not texts or rng.random() < 0.25:
            return rng.choice(_TEXTS)
        text = rng.choice(texts)
        if "%" in text:
            text = re.sub("%", lambda _: rng.choice(["", "x"]), text)
        cased = [text, text, text.upper(), text.lower(), text.title(), text.replace("_", "x")]
        longer = [f"{text} ", f" {text}", f"{text}x", f"x{text}", f"a{text}b", f"a{text}b{text}c"]
        return rng.choice([*cased, *longer])


def _moment(text: str) -> datetime | None:
    if _DATE.match(text):
        with suppress(ValueError):
            whole = f"{text}-01" if len(text) == len("2024-01") else text
            return datetime.fromisoformat(whole).replace(tzinfo=None)
    return None


def _months_later(moment: datetime, months: int) -> datetime:
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    return moment.replace(year, month + 1, 1) + timedelta(moment.day - 1)
