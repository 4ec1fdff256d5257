"""The compiled project, for the commands that read only that."""

from dbt_dex.errors import CompileError
from dbt_dex.project.artifacts import read_catalog
from dbt_dex.project.manifest import Project
from dbt_dex.run import Site


def compiled_project(site: Site) -> Project:
    """From the CLI it is the manifest on disk. An operation compiles it, in memory."""
    if not site.compiler:
        return site.project
    nodes = {key: dict(raw) for key, raw in site.project.manifest["nodes"].items()}
    for node in site.project.of_kind("model", "snapshot", "test"):
        try:
            nodes[node.id]["compiled_code"] = site.dbt.compile(node.id)
            if node.materialized == "incremental":
                nodes[node.id]["incremental_code"] = site.dbt.compile(node.id, incremental=True)
        except CompileError:
            nodes[node.id]["compiled_code"] = None
    manifest = {**site.project.manifest, "nodes": nodes, **site.dbt.manifest_rest()}
    return Project(manifest, read_catalog(site.artifacts))
