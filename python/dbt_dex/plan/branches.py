"""Both sides of `is_incremental()`. A manifest holds only the one that dbt happened to compile."""

from typing import Any, NamedTuple

from jinja2 import StrictUndefined
from jinja2.sandbox import SandboxedEnvironment

from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.relations import compiled_name


class Branches(NamedTuple):
    full: str
    incremental: str


def has_branches(project: Project, node: Node) -> bool:
    texts = [node.raw.get("raw_code") or "", *project.macros_of(node)]
    return node.materialized == "incremental" and any("is_incremental" in text for text in texts)


def branches(project: Project, node: Node) -> Branches | None:
    """None if the model needs more of dbt than `ref`, `source`, `this` and `config` to render."""
    if "incremental_code" in node.raw:
        return Branches(node.raw["compiled_code"], node.raw["incremental_code"])

    def relation(function: str) -> Any:
        def call(*names: str, **version: object) -> str:
            arguments = [*map(repr, names), *(f"{key}={value!r}" for key, value in version.items())]
            found = project.resolve(f"{function}({', '.join(arguments)})", node.parents)
            if not found:
                raise LookupError(names)
            return compiled_name(found)

        return call

    context = {
        "ref": relation("ref"),
        "source": relation("source"),
        "this": node.raw["relation_name"],
    }
    context["config"] = lambda *args, **kwargs: ""
    try:
        template = SandboxedEnvironment(undefined=StrictUndefined).from_string(node.raw["raw_code"])
        return Branches._make(
            template.render(context, is_incremental=lambda value=value: value)
            for value in (False, True)
        )
    except Exception:  # whatever the model's Jinja raises, the branch stays unseen
        return None
