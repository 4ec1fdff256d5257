"""What a check covers: what it was asked to read, and what it did measure."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from dbt_dex.core.command import SCHEMAS
from dbt_dex.core.errors import DexError
from dbt_dex.core.records import Object
from dbt_dex.core.run import Run
from dbt_dex.core.workspace import Workspace
from dbt_dex.profiler.calls import Catalog, Selection
from dbt_dex.project.manifest import RELATIONS, Project
from dbt_dex.results.accepted import Acceptance, is_removed, portable
from dbt_dex.results.records import is_measured


@dataclass
class CheckScope:
    """The nodes and relations that a check is asked to read."""

    project: Project
    catalog: Catalog
    selection: Selection
    workspace: Workspace

    def listed(self) -> list[Object]:
        """With `schemas`, which narrows only the map, also the project's own."""
        run, listed = self.catalog.run, self.catalog.bare()
        if run[SCHEMAS]:
            listed += replace(self.catalog, run=run.aside(schemas=[])).bare()
        return listed

    def chosen(self, run: Run, listed: list[Object]) -> list[str]:
        """This tries each selector on all that any part reads, so that the parts need not."""
        known = {key: [node.name] for key, node in self.project.nodes.items()}
        for obj in listed:
            for key in obj["nodes"] or [obj["id"]]:
                known[key] = [*known.get(key, []), obj["name"], f"{obj['schema']}.{obj['name']}"]
        return replace(self.selection, run=run).among(known)

    def require_built(self, chosen: list[str], listed: list[Object]) -> None:
        """A check that has read none of its models must not pass."""
        nodes = [self.project.nodes[key] for key in chosen if key in self.project.nodes]
        stored = [n for n in nodes if n.package != "dex" and n.materialized != "ephemeral"]
        wanted = {node.id for node in stored if node.kind == "model"}
        wanted = wanted or {node.id for node in stored if node.kind in RELATIONS}
        if not listed or (wanted and wanted.isdisjoint(n for o in listed for n in o["nodes"])):
            raise DexError(
                "There is nothing to check: what is selected is not built on"
                f" `{self.workspace.target}`. Run `dbt build` first, or choose another target."
            )


class Coverage:
    """Where each part has looked. Only there can an earlier finding be called fixed."""

    def __init__(self, project: Project, chosen: list[str], data: Mapping[str, Any], since: str):
        self._project, self._chosen = project, set(map(portable, chosen))
        fresh = [obj for obj in data["objects"] if (obj["profiled_at"] or "") >= since]
        self._nodes = {obj["id"]: portable(obj["node"] or obj["id"]) for obj in data["objects"]}
        unverified = (
            join["child"] for join in data["joins"] if (join["verified_at"] or "") < since
        )
        self._unverified = {self._nodes[key] for key in unverified}
        mutated = data["mutate"]["models"] if "mutate" in data else []
        replayed = data["replay"]["models"] if "replay" in data else []
        suspected = {m["node"] for m in data["hazards"]["models"] if m["status"] == "checked"}
        self._measured = {
            "map": {self._nodes[obj["id"]] for obj in fresh},
            "rows": {m["node"] for m in data["rows"]["models"] if is_measured(m)},
            "hazards": suspected
            | {
                key
                for key in project.nodes
                if {c.id for c in project.children[key] if c.kind == "model"} <= suspected
                and not key.startswith("model.")
            },
            "replay": {m["node"] for m in replayed if is_measured(m)},
            "contracts": self._chosen,
            "mutate": {m["node"] for m in mutated if not m["left_out"] and not m["not_mutated"]},
        }

    def is_whole(self, key: str) -> bool:
        """Whether the parts that a budget can cut short have all read this node."""
        node = self._project.nodes[key]
        is_mapped = node.materialized == "ephemeral" or key in self._measured["map"]
        return is_mapped and (node.kind != "model" or key in self._measured["rows"])

    def has(self, entry: Acceptance) -> bool:
        node, part = entry["node"], entry["part"]
        if is_removed(entry, self._project):
            return True
        blind = node in self._unverified or entry.get("subject") not in self._nodes.values()
        if part == "map" and "subject" in entry and blind:  # a join also needs its parent
            return False
        return node in self._chosen and node in self._measured.get(part, ())
