"""Gather every idea of a join, and settle which of them stand."""

from collections import defaultdict
from typing import Any

from dbt_dex.analysis.joins import declared
from dbt_dex.analysis.joins.edges import Candidate, Edge, Measurement
from dbt_dex.analysis.joins.guess import HINTED, guess
from dbt_dex.analysis.joins.infer import NATURAL, propose
from dbt_dex.analysis.joins.naming import read_tables
from dbt_dex.core.kinds import COUNT, FRACTION
from dbt_dex.core.phrases import percent, plural, short_name, some
from dbt_dex.core.records import Join, Object, Severity
from dbt_dex.core.rules import Rule
from dbt_dex.core.run import Run
from dbt_dex.core.settings import Setting
from dbt_dex.profiler.calls import (
    Names,
)
from dbt_dex.project.manifest import Project

MAX_GUESSES = Setting(
    "max_guesses",
    COUNT,
    40,
    "Bounds the parents tried by containment, and so the joins in one statement.",
)
MAX_ORPHANS = Setting(
    "max_orphan_fraction",
    FRACTION,
    0.5,
    "More orphans than this disprove a join with a clear name. Fewer are a defect of the data.",
)
MAX_GUESS_ORPHANS = Setting(
    "max_guess_orphan_fraction",
    FRACTION,
    0.05,
    "The same for a weak name or a guess, where the data is most of the evidence.",
)
ORPHAN_ROWS = Rule(
    "orphan_rows",
    "warn",
    "Rows of a child have no parent. An error when the join is declared for all rows.",
    "Load the missing parents or correct the keys. An inner join drops these rows.",
    of_objects=True,
    skews=True,
)


def gather(
    project: Project, names: Names, objects: list[Object], chosen: set[str], verify: bool
) -> list[Candidate]:
    """Declared joins, then inferred ones for the columns that no declaration covers.

    Notes are about the `chosen` children alone.
    """
    run = names.run
    stated, tables = declared.candidates(project, run, objects, chosen), read_tables(names, objects)
    covered = {(c.edge.child, frozenset(c.edge.columns)) for c in stated}
    identities = {c.edge.identity for c in stated}
    named = [
        c
        for c in propose(tables)
        if c.edge.identity in identities or (c.edge.child, frozenset(c.edge.columns)) not in covered
    ]
    guesses, capped = guess(tables, stated + named, run[MAX_GUESSES])
    if verify and (capped := [key for key in capped if key in chosen]):
        run.notes.append(
            "Not every parent was tried for the columns that names cannot settle, because of"
            f" `max_guesses`, in: {some(capped)}."
        )
    blank = {
        (o["id"], c["name"]) for o in objects for c in o["columns"] if c["non_null_count"] == 0
    }
    return stated + [
        c
        for c in named + guesses
        if blank.isdisjoint((c.edge.child, name) for name in c.edge.columns)
    ]


def settle(
    run: Run, candidates: list[Candidate], measured: dict[Edge, Measurement]
) -> tuple[list[Join], list[dict[str, Any]]]:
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
        elif candidate.source == "name" or edge in measured:
            rivals[edge.child, edge.columns].append(candidate)

    rejected = []
    for group in rivals.values():
        standing = [c for c in group if not _disproved(run, c, measured.get(c.edge))]
        best = standing[0] if standing else None
        # When a name points at one table and the data refutes it, a weaker match is chance.
        if best and best.source == "name" and best.confidence < group[0].confidence - 0.1:
            best = None
        if best and not _tied(best, standing):
            joins[best.edge.identity] = _join(best, measured.get(best.edge))
        for loser in group[: group.index(best) if best else 1]:
            if loser.source == "name":
                counts = measured[loser.edge]
                reason = f"{counts['orphans']:,} of {counts['rows']:,} rows have no parent"
                rejected.append({**_join(loser, counts), "confidence": 0.0, "reason": reason})
    return sorted(joins.values(), key=edge_of), rejected


def edge_of(join: Join) -> Edge:
    return Edge(
        join["child"], tuple(join["columns"]), join["parent"], tuple(join["parent_columns"])
    )


def _disproved(run: Run, candidate: Candidate, counts: Measurement | None) -> bool:
    trusted = candidate.source == "name" and candidate.confidence >= NATURAL
    limit = run[MAX_ORPHANS if trusted else MAX_GUESS_ORPHANS]
    return counts is not None and counts["orphans"] > limit * counts["rows"]


def _tied(best: Candidate, standing: list[Candidate]) -> bool:
    """Values that fit two parents equally well, with no hint in the name, belong to neither."""
    blind = best.source == "containment" and best.confidence < HINTED
    return blind and sum(c.confidence == best.confidence for c in standing) > 1


def _join(candidate: Candidate, counts: Measurement | None) -> Join:
    edge, confidence = candidate.edge, candidate.confidence
    fraction = counts["orphans"] / counts["rows"] if counts and counts["rows"] else None
    if fraction is not None and not candidate.declared:
        confidence = round(min((1 + confidence) / 2 * (1 - fraction), 0.99), 2)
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


def report_joins(
    run: Run,
    objects: list[Object],
    chosen: set[str],
    candidates: list[Candidate],
    joins: list[Join],
) -> None:
    """Findings on the joins of the chosen objects."""
    owners = {obj["id"]: obj["node"] or obj["id"] for obj in objects}
    nodes = {key: owners[key] for key in chosen}
    stated = [c for c in candidates if c.declared]
    declared.report_disagreements(run, stated, nodes)
    promised = {c.edge.identity for c in stated if not c.partial}
    for join in joins:
        if join["orphan_count"] and join["child"] in nodes:
            text = f"{describe_orphans(join)} The join is {join['kind']}."
            level: Severity = "error" if edge_of(join).identity in promised else "warn"
            column = ", ".join(join["columns"])
            found = run.report(
                ORPHAN_ROWS, nodes[join["child"]], text, severity=level, column=column
            )
            found["subject"], found["share"] = owners[join["parent"]], join["orphan_fraction"] or 0


def describe_orphans(join: Join) -> str:
    return (
        f"No match in {short_name(join['parent'])} ({', '.join(join['parent_columns'])})"
        f" for {plural(join['orphan_count'] or 0, 'row')}"
        f" ({percent(join['orphan_fraction'])})."
    )
