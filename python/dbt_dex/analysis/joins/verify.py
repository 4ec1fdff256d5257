"""Measure orphans, reading each child once for all its joins."""

from collections import defaultdict
from hashlib import sha256

from dbt_dex.analysis.joins.edges import Edge, Measurement
from dbt_dex.core.errors import QueryError
from dbt_dex.core.records import Object
from dbt_dex.core.run import Run, Site, now, progress


def measure(
    site: Site, run: Run, objects: dict[str, Object], edges: list[Edge]
) -> dict[Edge, Measurement]:
    """Children are taken in the order of `objects`, for as long as the budget lasts."""
    by_child: dict[str, list[Edge]] = defaultdict(list)
    for edge in dict.fromkeys(edges):
        if not objects[edge.child]["error"] and not objects[edge.parent]["error"]:
            by_child[edge.child].append(edge)

    def affordable(child: str) -> bool:
        reads = [(end, len(e.columns)) for e in by_child[child] for end in (child, e.parent)]
        cells = sum(site.dex._cells(run, objects[end], columns) for end, columns in reads)
        return bool(site.dex._afford(run, f"the joins of {child}", cells))

    def work(child: str) -> dict[Edge, Measurement]:
        progress(f"verifying the joins of {child}")
        try:
            [counts] = site.warehouse.query(_orphans_sql(site, objects, by_child[child]))
        except QueryError as error:
            run.report(
                "unverified_join",
                "warn",
                objects[child]["node"] or child,
                f"Its joins could not be measured: {error}.",
                "Check that it and its parents can be read, and that the joined types compare.",
            )
            return {}
        return {
            edge: Measurement(
                rows=int(rows),
                orphans=int(rows) - int(matched),
                at=now(),
                basis=basis(objects, edge),
            )
            for edge, rows, matched in zip(by_child[child], counts[::2], counts[1::2], strict=True)
        }

    def attempt(child: str) -> dict[Edge, Measurement]:
        with run.within_cap(f"the joins of {child}"):
            return work(child)
        return {}

    children = [child for child in objects if child in by_child and affordable(child)]
    return {e: m for found in site.warehouse.each(attempt, children) for e, m in found.items()}


def basis(objects: dict[str, Object], edge: Edge) -> str:
    """Changes when the profile of either end does."""
    counts = [
        (obj["row_count"], c["non_null_count"], c["distinct_count"], c["min"], c["max"])
        for obj in (objects[edge.child], objects[edge.parent])
        for c in obj["columns"]
    ]
    return sha256(repr(counts).encode()).hexdigest()[:16]


def _orphans_sql(site: Site, objects: dict[str, Object], edges: list[Edge]) -> str:
    """Each parent is reduced to its distinct keys, so that no join can multiply the child."""
    child, counts, joins = objects[edges[0].child], [], []
    for number, edge in enumerate(edges):
        parent, keys, matches, present = objects[edge.parent], [], [], []
        for place, (name, key) in enumerate(zip(edge.columns, edge.parent_columns, strict=True)):
            left, right = f"c.{site.dex._quote(name)}", site.dex._quote(key)
            present.append(f"{left} is not null")
            if not _comparable(_family(child, name), _family(parent, key)):
                left, right = map(site.dex._warehouse()["as_text"].format, (left, right))
            keys.append(f"{right} as k{place}")
            matches.append(f"{left} = p{number}.k{place}")
        counts.append(f"{site.dex._count_if(' and '.join(present))} as r{number}")
        counts.append(f"count(p{number}.k0) as m{number}")
        joins.append(
            f"left join (select distinct {', '.join(keys)} from {site.dex._relation(parent)})"
            f" p{number} on {' and '.join(matches)}"
        )
    return "\n".join([f"select {', '.join(counts)}", f"from {site.dex._relation(child)} c", *joins])


def _family(obj: Object, name: str) -> str:
    return next(column["family"] for column in obj["columns"] if column["name"] == name)


def _comparable(*families: str) -> bool:
    groups = [{"integer", "decimal", "float"}, {"date", "timestamp"}, {families[0]} - {"enum"}]
    return any(set(families) <= group for group in groups)
