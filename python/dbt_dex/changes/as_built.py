"""Render the models whose Jinja asks for `flags.WHICH` as `dbt build` would."""

from collections.abc import Callable
from contextlib import suppress

from dbt_dex.changes.edits import AS_BUILT
from dbt_dex.changes.templates import Templates
from dbt_dex.core.errors import CompileError
from dbt_dex.core.warehouse import Compiler
from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.variables import Variables


def as_built(
    project: Project, compiler: Compiler, variables: Variables, is_wanted: Callable[[Node], bool]
) -> Project:
    """A model whose Jinja would then do more than read keeps the SQL of `dbt compile`."""
    templates = Templates(project, variables, lambda _: set())
    nodes = dict(project.manifest["nodes"])
    for node in project.of_kind("model", "snapshot"):
        if node.compiled_code and is_wanted(node) and templates.knows_command(node):
            with suppress(CompileError):
                texts = {"compiled_code": compiler.as_built(node.raw, {})}
                if "incremental_code" in node.raw:
                    texts["incremental_code"] = compiler.as_built(node.raw, {}, incremental=True)
                nodes[node.id] = {**node.raw, **texts, AS_BUILT: True}
    manifest = {**project.manifest, "nodes": nodes}
    return Project(manifest, project.catalog, project.seed_headers, project.inputs)
