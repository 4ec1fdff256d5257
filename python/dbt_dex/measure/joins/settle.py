"""Settle which ideas of a join stand."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from dbt_dex.core.phrases import percent, plural, short_name
from dbt_dex.core.records import Join
from dbt_dex.core.run import Run
from dbt_dex.core.settings import MAX_GUESS_ORPHANS, MAX_ORPHANS
from dbt_dex.measure.joins.edges import Candidate, Edge, Measurement, RejectedJoin
from dbt_dex.measure.joins.infer import NATURAL

LEAST_ODDS = 3
_INFERRED = {"name", "containment"}


def settle(
    run: Run, candidates: list[Candidate], measured: dict[Edge, Measurement]
) -> tuple[list[Join], list[RejectedJoin]]:
    """The joins that stand, one for each inferred column, and the disproved ones with reasons."""
    joins: dict[object, Join] = {}
    rivals: dict[object, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        edge = candidate.edge
        if edge.identity in joins:
            sources = joins[edge.identity]["sources"]
            sources[:] = dict.fromkeys([*sources, candidate.source])
        elif candidate.declared:
            joins[edge.identity] = _join(candidate, measured.get(edge))
        elif candidate.source != "containment" or edge in measured:
            rivals[edge.child, candidate.anchor or tuple(sorted(edge.columns))].append(candidate)

    rejected: list[RejectedJoin] = []
    held = {e[:3] for e, counts in measured.items() if counts["rows"] and not counts["orphans"]}
    for group in rivals.values():
        group.sort(key=lambda c: (c.source == "containment", -c.weight, -c.confidence))
        standing = [c for c in group if not _disproved(run, c, measured.get(c.edge))]
        best = standing[0] if standing else None
        kinds = [c for c in standing if c.narrows]
        if kinds and best and best.source == "name":
            group = standing = [best := kinds[0]]
        # When a name points at one table and the data refutes it, a weaker match is chance.
        if best and best.source == "name" and best.confidence < group[0].confidence - 0.1:
            best = None
        if best and _is_likely(best, standing, held):
            join = joins[best.edge.identity] = _join(best, measured.get(best.edge))
            same = (c.source for c in standing if c.edge.identity == best.edge.identity)
            stated = dict.fromkeys(source for source in same if source != "containment")
            join["sources"] = list(stated) or [best.source]
        for loser in group[: group.index(best) if best else 1]:
            if loser.source != "containment":
                counts = measured[loser.edge]
                reason = f"{counts['orphans']:,} of {counts['rows']:,} rows have no parent"
                rejected.append({**_join(loser, counts), "confidence": 0.0, "reason": reason})
    for shortcut in list(_shortcuts([edge_of(join) for join in joins.values()])):
        implied = joins.get(shortcut.identity)
        if implied and not implied["orphan_count"] and set(implied["sources"]) <= _INFERRED:
            del joins[shortcut.identity]
    return sorted(joins.values(), key=edge_of), rejected


def _shortcuts(edges: list[Edge]) -> Iterator[Edge]:
    """Joins that follow from two others: past a parent whose key holds its owner's, to that owner.

    A bridge, whose key is all foreign, has no owner.
    """
    onward = defaultdict(list)
    for edge in edges:
        onward[edge.child].append(edge)
    for first in (edge for edge in edges if len(edge.columns) > 1):
        ours = dict(zip(first.parent_columns, first.columns, strict=True))
        owners = [edge for edge in onward[first.parent] if set(edge.columns) < ours.keys()]
        if {name for edge in owners for name in edge.columns} != ours.keys():
            for edge in owners:
                yield edge._replace(
                    child=first.child, columns=tuple(map(ours.__getitem__, edge.columns))
                )


def edge_of(join: Join) -> Edge:
    return Edge(
        join["child"], tuple(join["columns"]), join["parent"], tuple(join["parent_columns"])
    )


def _disproved(run: Run, candidate: Candidate, counts: Measurement | None) -> bool:
    if not counts:
        return False
    if candidate.narrows:
        return counts["orphans"] > 0
    trusted = candidate.source != "containment" and candidate.confidence >= NATURAL
    limit, none = run[MAX_ORPHANS if trusted else MAX_GUESS_ORPHANS], counts.get("placeholders", 0)
    is_missed = counts["orphans"] - none > limit * (counts["rows"] - none)
    is_no_key = bool(candidate.anchor) and counts.get("repeated_keys") != 0
    return is_missed or is_no_key or 0 < counts["rows"] == none


def _is_likely(best: Candidate, standing: list[Candidate], held: Collection[object]) -> bool:
    """Values that fit two parents about as well, with no hint in the name, belong to neither.

    A key that is `held` in the best parent's is no rival of it.
    """
    rivals = (c for c in standing if (*c.edge[2:], best.edge.parent) not in held)
    others = sum(c.weight for c in rivals if c.edge.parent != best.edge.parent)
    needed = LEAST_ODDS if best.is_hinted else LEAST_ODDS * (1 + others)
    return best.source != "containment" or best.weight >= needed


def _join(candidate: Candidate, counts: Measurement | None) -> Join:
    edge, confidence = candidate.edge, candidate.confidence
    fraction = counts["orphans"] / counts["rows"] if counts and counts["rows"] else None
    if counts and counts["rows"] and not candidate.declared:
        lost = (counts["orphans"] - counts.get("placeholders", 0)) / counts["rows"]
        confidence = round(min((1 + confidence) / 2 * (1 - lost), 0.99), 2)
    return Join(
        child=edge.child,
        columns=list(edge.columns),
        parent=edge.parent,
        parent_columns=list(edge.parent_columns),
        kind="declared" if candidate.declared else "inferred",
        sources=[candidate.source],
        confidence=confidence,
        orphan_fraction=fraction,
        orphan_count=counts["orphans"] if counts else None,
        verified_at=counts["at"] if counts else None,
    )


def describe_orphans(join: Join) -> str:
    return (
        f"No match in {short_name(join['parent'])} ({', '.join(join['parent_columns'])})"
        f" for {plural(join['orphan_count'] or 0, 'row')}"
        f" ({percent(join['orphan_fraction'])})."
    )
