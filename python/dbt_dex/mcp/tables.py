"""One table, or the joins between two, from the stored map. No query is sent."""

from collections.abc import Mapping
from itertools import pairwise

import networkx

from dbt_dex.backends.artifacts import Artifacts, Flags
from dbt_dex.core.errors import DexError
from dbt_dex.core.phrases import did_you_mean, short_name, some
from dbt_dex.core.records import Object
from dbt_dex.mcp.answers import Answer, drop_ranges
from dbt_dex.measure.stored_map import load_map
from dbt_dex.project.fingerprints import Fingerprints
from dbt_dex.results.store import Store

_OF_AN_END = ("id", "row_count", "row_count_exact", "grain", "grain_source", "profiled_at")
_OF_A_COLUMN = ("name", "data_type", "null_fraction", "distinct_count", "distinct_exact", "pii")


class StoredTables:
    """The map of the server's target, as `map` or `check` last stored it."""

    def __init__(self, dbt_flags: Mapping[str, object]) -> None:
        files = Artifacts(Flags._make(map(dbt_flags.get, Flags._fields)), with_manifest=False)
        workspace = files.workspace
        found = load_map(Store(workspace, Fingerprints(files.project, workspace, None)))
        if not found:
            raise DexError("There is no stored map of this target. Call `map` first.")
        workspace.vet(found)
        drop_ranges(found)
        self._map = found
        as_of = f"The map of {found['updated_at']}. Call `map` again after a build."
        self.head: Answer = {"as_of": as_of}

    def table(self, name: str) -> Answer:
        obj = self._named(name)
        return {
            "table": {key: value for key, value in obj.items() if key != "columns"},
            "columns": [
                {key: column.get(key) for key in _OF_A_COLUMN} for column in obj["columns"]
            ],
            "joins": [j for j in self._map["joins"] if obj["id"] in (j["child"], j["parent"])],
            "notes": _unprofiled(obj),
        }

    def joins(self, left: str, right: str) -> Answer:
        """The direct joins or, where there is none, those of one shortest chain."""
        ends = self._named(left), self._named(right)
        ids, notes = [obj["id"] for obj in ends], _unprofiled(*ends)
        graph = networkx.Graph((join["child"], join["parent"]) for join in self._map["joins"])
        graph.add_nodes_from(ids)
        chain = ids
        if not graph.has_edge(*ids):
            notes.append("No direct join is known. `map` with `verify` also searches by values.")
            if networkx.has_path(graph, *ids):
                chain = networkx.shortest_path(graph, *ids)
        if chain[2:]:
            notes.append("This is one shortest chain. A step from parent to child repeats rows.")
        steps = [set(pair) for pair in pairwise(chain)]
        joins, rejected = self._map["joins"], self._map["rejected_joins"]
        return {
            "tables": [{key: obj.get(key) for key in _OF_AN_END} for obj in ends],
            "joins": [j for step in steps for j in joins if {j["child"], j["parent"]} == step],
            "rejected_joins": [j for j in rejected if {j["child"], j["parent"]} == set(ids)],
            "notes": notes,
        }

    def _named(self, name: str) -> Object:
        """A model's name wins over that of a table, as a `ref` would have it."""
        by_model: dict[str, list[Object]] = {}
        by_table: dict[str, list[Object]] = {}
        for obj in self._map["objects"]:
            unversioned = (node.split(".")[2] for node in obj["nodes"] if node.startswith("model."))
            for each in {*obj["nodes"], *map(short_name, obj["nodes"]), *unversioned}:
                by_model.setdefault(each.lower(), []).append(obj)
            for each in {obj["id"], obj["name"], f"{obj['schema']}.{obj['name']}"}:
                by_table.setdefault(each.lower(), []).append(obj)
        known = by_table | by_model
        if not (found := known.get(name.lower())):
            hint = did_you_mean(name, known)
            raise DexError(f"The map has no `{name}`.{hint} If it is new, build it and call `map`.")
        if found[1:]:
            raise DexError(f"`{name}` is ambiguous. Name one of {some([o['id'] for o in found])}.")
        return found[0]


def _unprofiled(*objects: Object) -> list[str]:
    if all(obj["profiled_at"] for obj in objects):
        return []
    return ["Keys and joins of a table with no `profiled_at` may be missing. Select it in `map`."]
