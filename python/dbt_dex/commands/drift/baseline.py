"""The committed baseline, which only `accept` writes."""

from pathlib import Path

from typing_extensions import TypedDict

from dbt_dex.core.phrases import plural
from dbt_dex.core.records import Join, Object, Result
from dbt_dex.core.run import Run
from dbt_dex.core.settings import BLOCKING_CONFIDENCE
from dbt_dex.measure.joins.edges import Edge
from dbt_dex.measure.joins.settle import edge_of
from dbt_dex.results.store import Store


class Accepted(TypedDict):
    """An object in the baseline: structure and counts, with no range and no time."""

    id: str
    database: str | None
    schema: str
    name: str
    nodes: list[str]
    types: dict[str, str]
    row_count: int
    keys: list[list[str]]
    pii: dict[str, str]
    orphans: list[tuple[Edge, int]]


class Baseline(TypedDict):
    tables: list[Accepted]


def accepted(run: Run, obj: Object, keys: list[list[str]], found: list[Join]) -> Accepted:
    blocking = run[BLOCKING_CONFIDENCE]
    return Accepted(
        id=obj["id"],
        database=obj["database"],
        schema=obj["schema"],
        name=obj["name"],
        nodes=obj["nodes"],
        types={column["name"]: column["data_type"] for column in obj["columns"]},
        row_count=obj["row_count"] or 0,
        keys=keys,
        pii={
            column["name"]: flag["category"]
            for column in obj["columns"]
            if (flag := column["pii"])
            and flag["confidence"] >= blocking
            and not flag["waived"]
            and not flag.get("declared")
        },
        orphans=[(edge_of(join), join["orphan_count"] or 0) for join in found],
    )


def accept(store: Store, path: Path, kept: dict[str, Accepted], new: dict[str, Accepted]) -> Result:
    """A join that this run could not measure keeps its count, while its columns exist."""
    merged = kept | new
    for key in kept.keys() & new.keys():
        measured = {edge.identity for edge, _ in new[key]["orphans"]}
        new[key]["orphans"] += [
            (edge, count)
            for edge, count in kept[key]["orphans"]
            if edge.identity not in measured
            and set(edge.columns) <= new[key]["types"].keys()
            and edge.parent in merged
            and set(edge.parent_columns) <= merged[edge.parent]["types"].keys()
        ]
        new[key]["orphans"].sort()
    if new or path.exists():
        store.save(path, Baseline(tables=[merged[key] for key in sorted(merged)]))
    text = f"Accepted {plural(len(new), 'object')} into {path.name}."
    return Result({"baseline": path.name, "accepted": sorted(new)}, [{"text": text}])
