"""Nodes of a manifest. Required keys are read as required, so a wrong manifest fails loudly."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dbt_dex.project.graph import Graph

GROUPS = ("nodes", "sources", "exposures", "semantic_models", "unit_tests")
SECTIONS = (*GROUPS, "metrics", "saved_queries", "functions")
"""The parts of a manifest that hold the nodes of dbt's graph."""
DEFERRED = "dex_deferred"
"""Under `--defer`, the key of the place that a node is read from."""
RELATIONS = ("model", "seed", "snapshot", "source")


class _Text:
    """A text field of the manifest's entry. It is empty where this kind of node has none."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, node: "Node", owner: type) -> str:
        return str(node.raw.get(self._name) or "")


@dataclass(frozen=True, eq=False)
class Node:
    """A model, seed, source, test or other node of dbt's graph."""

    id: str
    kind: str
    name: str
    package: str
    path: str
    config: Mapping[str, Any]
    parents: list[str]
    raw: Mapping[str, Any]
    """The manifest's own entry, for what only one kind of node has."""

    raw_code = _Text()
    compiled_code = _Text()
    language = _Text()
    relation_name = _Text()
    database = _Text()
    schema = _Text()
    alias = _Text()
    identifier = _Text()
    source_name = _Text()
    description = _Text()
    access = _Text()

    @classmethod
    def read(cls, raw: Mapping[str, Any]) -> "Node":
        return cls(
            id=raw["unique_id"],
            kind=str(raw["resource_type"]),
            name=raw["name"],
            package=raw["package_name"],
            path=raw["original_file_path"],
            config=raw["config"] or {},
            parents=list(dict.fromkeys(raw.get("depends_on", {}).get("nodes", []))),
            raw=raw,
        )

    @property
    def materialized(self) -> str:
        return str(self.config.get("materialized") or self.kind)

    @property
    def columns(self) -> Mapping[str, Mapping[str, Any]]:
        """The columns that YAML documents."""
        return self.raw.get("columns") or {}

    @property
    def constraints(self) -> list[Mapping[str, Any]]:
        """Those of the whole model. Each column has its own too."""
        return self.raw.get("constraints") or []

    @property
    def version(self) -> str | float | None:
        return self.raw.get("version")

    @property
    def latest_version(self) -> str | float | None:
        return self.raw.get("latest_version")

    @property
    def macros(self) -> list[str]:
        """The unique ids of the macros that it calls directly."""
        return self.raw.get("depends_on", {}).get("macros") or []

    @property
    def test_name(self) -> str | None:
        """The name of a generic test, such as `unique`."""
        return (self.raw.get("test_metadata") or {}).get("name")

    @property
    def arguments(self) -> Mapping[str, Any]:
        """A generic test's arguments, whether or not they stand under `arguments:`."""
        given = (self.raw.get("test_metadata") or {}).get("kwargs", {})
        nested = given.get("arguments")
        return {**given, **nested} if isinstance(nested, dict) else given


class Project:
    """The nodes of one manifest, and the graph between them."""

    def __init__(
        self,
        manifest: Mapping[str, Any],
        catalog: Mapping[str, dict[str, str]] | None = None,
        seed_headers: Mapping[str, list[str]] | None = None,
        inputs: Mapping[str, Any] | None = None,
    ) -> None:
        self.inputs = inputs
        """What changes/inputs.py recorded of variables and seeds, if anything."""
        self.seed_texts: Mapping[str, str | None] = {}
        """The files of a baseline whose checkout is gone."""
        self.manifest, self.catalog, self.seed_headers = manifest, catalog or {}, seed_headers or {}

    @property
    def adapter(self) -> str:
        return str(self.manifest["metadata"]["adapter_type"])

    @cached_property
    def nodes(self) -> dict[str, Node]:
        entries = (raw for group in GROUPS for raw in (self.manifest.get(group) or {}).values())
        return {node.id: node for node in map(Node.read, entries)}

    def of_kind(self, *kinds: str) -> list[Node]:
        return [node for node in self.nodes.values() if node.kind in kinds]

    @cached_property
    def children(self) -> Mapping[str, list[Node]]:
        children = defaultdict(list)
        for node in self.nodes.values():
            for parent in node.parents:
                children[parent].append(node)
        return children

    @cached_property
    def graph(self) -> Graph:
        return Graph({key: node.parents for key, node in self.nodes.items()})

    def hops(self, start: Iterable[str]) -> dict[str, int]:
        """`start` and all below it, nearest first, with the distance."""
        return self.graph.hops(start)

    def relations(self, keys: Iterable[str]) -> list[Node]:
        """Those of these nodes that hold rows, which a test, a function or a metric does not."""
        return [node for node in map(self.nodes.get, keys) if node and node.kind in RELATIONS]

    def ancestors(self, node: Node) -> list[Node]:
        """The relations whose rows may reach it, nearest first."""
        above = self.graph.ancestors(node.id, through=lambda key: self.relations([key]))
        return self.relations(above)

    def parents_first(self) -> list[Node]:
        return [self.nodes[key] for key in self.graph.parents_first() if key in self.nodes]

    def is_ephemeral(self, key: str) -> bool:
        return key in self.nodes and self.nodes[key].materialized == "ephemeral"

    def parents_through_ephemeral(self, node: Node) -> list[Node]:
        """The relations that it reads, where an ephemeral one brings its own parents too."""
        return self.relations(self.graph.ancestors(node.id, through=self.is_ephemeral))

    def with_inlined(self, node: Node) -> list[Node]:
        """The node, and the ephemeral models that dbt puts into its SQL."""
        if not any(map(self.is_ephemeral, node.parents)):
            return [node]
        return [node, *(p for p in self.parents_through_ephemeral(node) if self.is_ephemeral(p.id))]

    @cached_property
    def _by_name(self) -> Mapping[str, list[Node]]:
        index = defaultdict(list)
        for node in self.of_kind(*RELATIONS):
            index[node.name].append(node)
        return index

    def resolve(self, expression: str, among: list[str] | None = None) -> Node | None:
        """The node that the text of a `ref()` or `source()` call names."""
        call = re.search(r"\b(ref|source)\(([^()]*)\)", expression)
        names = re.findall(r"""(?<![=\w])\s*['"]([^'",]+)['"]""", call[2]) if call else []
        if not call or not names:
            return None
        version = re.search(r"""\bv(?:ersion)?\s*=\s*['"]?([\w.]+)""", call[2])
        for node in self._by_name.get(names[-1], []):
            owner = node.source_name if call[1] == "source" else node.package
            wanted = version[1] if version else node.latest_version
            if (
                (node.kind == "source") == (call[1] == "source")
                and names[:-1] in ([], [owner])
                and str(node.version) == str(wanted)
                and (among is None or node.id in among)
            ):
                return node
        return None

    @cached_property
    def _macro_graph(self) -> Graph:
        macros = self.manifest.get("macros", {}).items()
        return Graph({key: raw.get("depends_on", {}).get("macros", []) for key, raw in macros})

    def macros_under(self, node: Node) -> list[str]:
        """The unique ids of the macros that it calls, directly or not."""
        return [*node.macros, *self._macro_graph.ancestors(*node.macros)] if node.macros else []

    def subject(self, test: Node) -> Node | None:
        """The model, seed, snapshot or source that a generic test is declared on."""
        attached = self.nodes.get(test.raw.get("attached_node") or "")
        return attached or self.resolve(str(test.arguments.get("model")), test.parents)
