"""The small pieces that messages are made of."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence

_QUALIFIER = re.compile(
    r'^((model|seed|snapshot|source|exposure|test|unit_test|macro)\.[^.]+|("[^"]+"|[^.]+)(?=\..*\.))\.'
)


def plural(number: float, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def count(number: int | None, exact: bool) -> str:
    """A count that shows whether it is proven: 1,000 or ~1,000 or ?."""
    return "?" if number is None else f"{'' if exact else '~'}{number:,}"


def percent(fraction: float | None) -> str:
    """Never rounds a part to none or to all."""
    if fraction is None:
        return "?"
    if 0 < fraction < 0.001 or 0.999 < fraction < 1:
        return "<0.1%" if fraction < 0.5 else ">99.9%"
    return f"{round(100 * fraction, 1):g}%"


def signed_percent(fraction: float) -> str:
    """Such as `-2.4%`, or `up <0.1%`."""
    size = percent(abs(fraction))
    if size[0].isdigit():
        return f"{'-' if fraction < 0 else '+'}{size}"
    return f"{'down' if fraction < 0 else 'up'} {size}"


def some(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def short_name(key: str) -> str:
    """A dbt unique id without its type, package and hash, or an object id without its database."""
    return _QUALIFIER.sub("", re.sub(r"^(test\..*)\.[0-9a-f]{10}$", r"\1", key))


def did_you_mean(name: object, valid: Iterable[str], likeness: float = 0.6) -> str:
    spellings = {each.lower(): each for each in sorted(valid)}
    nearest = difflib.get_close_matches(str(name).lower(), spellings, 1, likeness)
    return f" Did you mean `{spellings[nearest[0]]}`?" if nearest else ""


def mentioned(names: Iterable[str], text: object) -> list[str]:
    """The names that stand in the text as whole words."""
    return [name for name in names if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", str(text))]


def name_words(name: str) -> list[str]:
    """`fareCents` and `FARE_CENTS` both give fare and cents."""
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def is_id(name: str) -> bool:
    return name_words(name)[-1:] in (["id"], ["key"], ["sk"], ["uuid"])


def spoken(value: object) -> str:
    """An invented value, as a sentence quotes it."""
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return " ".join(str(value).split())[:40] or "empty"


def place(node: str, column: str | None) -> str:
    """Such as `orders.amount`, or `orders`."""
    return f"{short_name(node)}.{column}" if column else short_name(node)


def outcome_counts(counts: Mapping[str, int]) -> str:
    """Such as `2 same, 1 not compared`."""
    return ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n)
