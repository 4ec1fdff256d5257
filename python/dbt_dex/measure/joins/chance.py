"""How much likelier a column's values are if it points at a key than if it does not.

Each figure is the logarithm of that ratio, given that the values are all found in the key.
"""

from math import exp, log

from dbt_dex.measure.joins.naming import Member

MOST = 12.0
"""No evidence counts for more, since keys can be related in other ways than by a join."""
DECADES = 5
"""An unrelated whole number is about as likely to end near 10 as near 100 or 100,000."""


def span(field: Member) -> tuple[float, float] | None:
    low, high = field.column["min"], field.column["max"]
    return (low, high) if isinstance(low, int | float) and isinstance(high, int | float) else None


def of_numbers(field: Member, key: Member) -> float | None:
    """None if the ranges or the counts rule it out."""
    values, keys = field.column["distinct_count"] or 0, key.column["distinct_count"] or 0
    inner, outer = span(field), span(key)
    if not (inner and outer):
        return 0.0
    (low, high), (first, last) = inner, outer
    if has_placeholder := low in (0, -1) and low < first:
        low, values = min(first, high), values - 1
    slack = 1 if field.column["distinct_exact"] else 1.25
    if low < first or high > last or not 0 < values <= slack * keys:
        return None
    density = min(keys / (last - first + 1), 1)
    is_counter = field.unique and values >= 0.95 * (high - low + 1)
    if is_counter and low <= 1:
        return -4.0  # two tables that each count from 1

    def edge(value: float, gap: float) -> float:
        """A sample of the keys mostly reaches close to their end, and at times stops anywhere."""
        share = min(values / keys, 0.9)
        near = 0.6 * share * exp(gap * density * log(1 - share)) * density
        return log((near + 0.4 / (last - first + 1)) * DECADES * (abs(value) + 1))

    found = edge(high, last - high)
    if first > 1 and not has_placeholder:
        found += edge(low, low - first) * (0.5 if last - first < first else 1)
    if high - low >= (last - first) / 2:  # it has missed the key's gaps
        found -= (values - 1) * log(density)
    # Counts and ratings fill a small range by themselves.
    return min(found - 3 * (last <= 12 and density == 1) - 2 * (values == 1), MOST)


def of_texts(field: Member, key: Member, length: float) -> float | None:
    values, keys = field.column["distinct_count"] or 0, key.column["distinct_count"] or 0
    if values > (1 if field.column["distinct_exact"] else 1.25) * keys + 1:
        return None
    are_digits = (key.column["key_shapes"] or {}).get("numeric", 0) > 0.9
    each = 0.05 * length**2 if are_digits else 0.7 * min(length, 5)
    return min(values * each + 1.5 * (2 * values >= keys), MOST if length > 2 else 6)
