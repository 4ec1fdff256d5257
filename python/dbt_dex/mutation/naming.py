"""What a test is called, and how its description quotes the defect that it is for."""

import hashlib
import re
from collections.abc import Iterable

from dbt_dex.mutation.mutant import Mutant

LONGEST_NAME = 63
"""PostgreSQL's limit, since dbt names a table after the test."""
_LONGEST_ELSEWHERE = 115
"""Redshift takes 127, and dbt adds to it."""
_FILLER = {"the", "a", "an", "its"}
_CLAUSES = {"depending", "per", "according", "where", "with"}
"""A name may end before one of these."""
_LOOSE_ENDS = {"by", "of", "is", "for", "when", "where", "with", "on", "no", "at", "not", "only"}
_LOOSE_ENDS |= {"equals", "above", "below", "least", "most", "and", "or", "in", "per", "from", "to"}
_MISTAKES = {
    "boundary": "a boundary moves",
    "predicate_removed": "the filter is dropped",
    "predicate_negated": "the filter is inverted",
    "and_or_swapped": "AND and OR are mixed up",
    "join_type": "the join changes its type",
    "join_condition_dropped": "the join loses a condition",
    "case_branch_missing": "the branch is lost",
    "ratio_inverted": "the ratio is upside down",
    "arithmetic": "the arithmetic changes",
    "coalesce_dropped": "the fallback is dropped",
    "window_shifted": "the window reads other rows",
    "window_partition": "the window loses a partition key",
    "window_order": "the window's order is reversed",
    "order_reversed": "the order is reversed",
    "aggregate_swapped": "the wrong aggregate is used",
    "count_distinct_dropped": "DISTINCT is dropped",
    "distinct_dropped": "DISTINCT is dropped",
    "union_swapped": "UNION and UNION ALL are mixed up",
    "wrong_column": "the wrong column is read",
    "wrong_constant": "a constant changes",
    "date_unit": "the unit of time changes",
}


def short(model: str) -> str:
    """`stg_shop__orders` is `orders`."""
    return re.sub(r"^(stg|int|base|fct|dim)_", "", model.lower()).rpartition("__")[2]


def failure(mutant: Mutant, source: str) -> str:
    """The defect, in the author's own SQL where that holds no Jinja."""
    lines = (mutant.record["diff"] or "").splitlines()
    old, new = (_quoted(each[1:] for each in lines if each[0] == sign) for sign in "-+")
    is_plain = mutant.defect.operator.name != "case_branch_missing"
    if is_plain and old and (new or not any(each[0] == "+" for each in lines)):
        return f"{old} becomes {new}" if new else f"{old} is removed"
    number = mutant.record["line"] or 0
    place = _quoted(source.splitlines()[number - 1 : number])
    mistake = _MISTAKES[mutant.defect.operator.name]
    return f"{mistake} in {place}" if place else mistake


def _quoted(lines: Iterable[str]) -> str | None:
    text = " ".join(word for line in lines for word in re.sub(r"\s--.*", "", line).split())
    text = re.sub(r"(?i) as \w+$", "", text.strip(", "))
    text += " ..." if text.count("(") > text.count(")") else ""
    return f"`{text}`" if text and len(text) <= 130 and not re.search(r"\{[{%#]", text) else None


def test_name(model: str, sentence: str, may_be_long: bool = False) -> str:
    """The model's name or its hash is in it, as two tests of one name share a temporary table."""
    words = [w for w in re.findall(r"[a-z0-9][a-z0-9_]*", sentence.lower()) if w not in _FILLER]
    room = (_LONGEST_ELSEWHERE if may_be_long else LONGEST_NAME) - len("_99")
    stem = model.lower() if len(model) < 25 else short(model)
    mark = f"_{hashlib.sha256(model.encode()).hexdigest()[:4]}" if model else ""
    ends = [len(words), *(n for n in range(len(words) - 1, 3, -1) if words[n] in _CLAUSES)]
    names = ["_".join([stem, *words[:n]]) for n in ends] if model and model.isascii() else []
    for most in (9, 4, 3, 2):  # long names lose their first words
        names.append("_".join(part for word in words for part in word.split("_")[-most:]) + mark)
    while words[1:]:  # and then the sentence its last
        words.pop()
        if words[-1] not in _LOOSE_ENDS:
            names.append("_".join(part for word in words for part in word.split("_")[-4:]) + mark)
    return next((name for name in names if len(name) <= room), names[-1][-room:])
