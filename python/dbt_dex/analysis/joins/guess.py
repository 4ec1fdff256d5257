"""Guess parents for the columns that names cannot settle. A guess counts only once verified."""

from collections.abc import Iterator

from dbt_dex.analysis.joins.edges import Candidate
from dbt_dex.analysis.joins.infer import (
    STAFF,
    SUPERIORS,
    Key,
    points_at_own_table,
    single_edge,
    span,
    value_fit,
)
from dbt_dex.analysis.joins.naming import Member, Table, abbreviates

PERSON_ROLES = SUPERIORS | {
    *("by", "rep", "agent", "owner", "author", "creator", "assignee", "approver", "reviewer"),
    *("requester", "submitter", "sender", "recipient", "editor", "clerk", "operator", "lead"),
}
HINTED, BLIND = 0.7, 0.6


def guess(
    tables: list[Table], named: list[Candidate], cap: int
) -> tuple[list[Candidate], list[str]]:
    """At most `cap` guesses for each child, at the `cap` best-ranked parents of each type.

    Also returns the ids of the children whose guesses were cut short.
    """
    settled = {(c.edge.child, c.edge.columns) for c in named}
    parents: dict[str, list[Key]] = {"number": [], "text": []}
    for table in tables:
        for key in table.fields:
            if table.is_grain(key) and key.type in parents:
                parents[key.type].append((table, key))

    found, capped = [], []
    for child in tables:
        fields = [
            field
            for field in child.fields
            if field.type in parents
            and field.column["role"] in ("id", "code", "plain", "guid")
            and field.column["distinct_count"]
            and not field.unique
            and (child.object["id"], (field.column["name"],)) not in settled
        ]
        own = [(child, key) for key in child.fields if child.is_grain(key)]
        guesses = {
            candidate.edge: candidate
            for field in sorted(fields, key=lambda field: not field.key_shaped)
            for candidate in _guesses(child, field, parents[field.type][:cap] + own)
        }
        found += sorted(guesses.values(), key=lambda each: -each.confidence)[:cap]
        if len(guesses) > cap or any(len(parents[field.type]) > cap for field in fields):
            capped.append(child.object["id"])
    return found, capped


def _guesses(child: Table, field: Member, parents: list[Key]) -> Iterator[Candidate]:
    for parent, key in parents:
        copy = parent is not child and parent.name == child.name
        if copy or key.type != field.type or value_fit(field, key) < 0.95:
            continue
        hinted = _hinted(child, field, parent)
        if hinted or (parent is not child and _unlikely_by_chance(field, key)):
            own = key.column["role"].startswith("own")
            closeness = 0.04 * own + 0.02 * (parent.layer == child.layer) + 0.01 * (parent is child)
            confidence = (HINTED if hinted else BLIND) + closeness
            edge = single_edge(child, field, parent, key)
            yield Candidate(edge, round(confidence, 2), "containment")


def _hinted(child: Table, field: Member, parent: Table) -> bool:
    """Whether the name leans towards this parent, as `ReportsTo` and `ShipVia` do."""
    if parent is child:
        return points_at_own_table(child, field)
    points = field.key_shaped or field.stem[-1:] in (("by",), ("to",), ("via",))
    if PERSON_ROLES & set(field.stem[-1:]) and parent.name.endswith(STAFF):
        return True
    if not field.key_shaped and "".join(field.stem) == parent.name:
        return True
    words = set(field.stem) - set(child.entity)
    return (
        points
        and field.column["role"] != "code"
        and any(word == parent.name or abbreviates(word, parent.entity) for word in words)
    )


def _unlikely_by_chance(field: Member, key: Member) -> bool:
    """Small integers fit inside every id range. Containment is evidence only when they would not:
    the key has gaps that the child must miss, or it starts far from zero."""
    values = field.column["distinct_count"] or 0
    if field.type == "text":
        return values >= 3 and not field.column["pii"]
    inner, outer = span(field), span(key)
    if not inner or not outer or values < 5 or inner[1] - inner[0] < (outer[1] - outer[0]) / 2:
        return False
    density = (key.column["distinct_count"] or 0) / (outer[1] - outer[0] + 1)
    return min(density, 1) ** values < 1e-6 or (field.key_shaped and outer[0] >= 1000)
