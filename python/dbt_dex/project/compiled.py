"""The compiled project, for the commands that read only that."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from dbt_dex.core.errors import CompileError
from dbt_dex.core.records import Object
from dbt_dex.core.warehouse import Compiler
from dbt_dex.core.workspace import Workspace
from dbt_dex.project.artifacts import read_catalog
from dbt_dex.project.manifest import Project


@dataclass
class Compiled:
    parsed: Project
    compiler: Compiler | None
    workspace: Workspace

    @cached_property
    def project(self) -> Project:
        """The manifest on disk or, where dbt runs, one compiled in memory."""
        if not (compiler := self.compiler):
            return self.parsed
        nodes = {key: dict(raw) for key, raw in self.parsed.manifest["nodes"].items()}
        for node in self.parsed.of_kind("model", "snapshot", "test"):
            try:
                nodes[node.id]["compiled_code"] = compiler.compile(node.id)
                if node.materialized == "incremental":
                    nodes[node.id]["incremental_code"] = compiler.compile(node.id, incremental=True)
            except CompileError:
                nodes[node.id]["compiled_code"] = None
        manifest = {**self.parsed.manifest, "nodes": nodes, **compiler.manifest_rest()}
        return Project(manifest, read_catalog(self.workspace.artifacts))

    def with_columns(self, objects: Iterable[Object], *kinds: str) -> Project:
        """The same, with these objects' columns for the nodes of `kinds` that no catalog lists."""
        project = self.project
        known = {
            node: {column["name"]: column["data_type"] for column in obj["columns"]}
            for obj in objects
            for node in obj["nodes"]
            if obj["columns"] and node.partition(".")[0] in kinds
        }
        return Project(project.manifest, known | dict(project.catalog), project.seed_headers)
