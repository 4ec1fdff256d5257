"""Take what a macro read from the warehouse out of the SQL that `rows` quotes."""

import re
from collections.abc import Iterable
from typing import Any

from dbt_dex.core.records import Finding


def hide(fetched: set[str], joins: list[dict[str, Any]], findings: list[Finding]) -> None:
    names = [text for text in fetched if not text.isdigit()]  # a message's numbers are counts
    for join in joins:
        on = join["on"]
        for field in ("on", "relation", "cte"):
            join[field] = join[field] and _without(fetched, join[field])
        join["keys"] = [[_without(fetched, side) for side in pair] for pair in join["keys"]]
        join["note"] = join["note"] and _without(names, join["note"])
        for finding in findings:
            finding["message"] = finding["message"].replace(on, join["on"])
    for finding in findings:
        finding["message"] = _without(names, finding["message"])
        finding["fix"] = _without(names, finding["fix"])


def _without(texts: Iterable[str], sql: str) -> str:
    """A text is found by its words, since quoting changes what stands between them."""
    for text in sorted(texts, key=len, reverse=True):
        words = r"\W*".join(re.findall(r"\w+", text))
        sql = re.sub(rf"(?i)\b{words}\b" if words else f"(?<='){re.escape(text)}(?=')", "?", sql)
    return sql
