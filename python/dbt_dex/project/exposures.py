"""What exposures read, and who owns them."""

from typing import Any

from dbt_dex.core.errors import DexError
from dbt_dex.core.settings import COLUMNS
from dbt_dex.project.manifest import Node, Project


def columns_read(project: Project, exposure: Node) -> list[tuple[str | None, str]]:
    """(parent id, column) for each column under `meta.dex.columns` or `meta.columns`.

    That is a mapping from model to columns, or a list of `model.column`. The parent is None for a
    bare name, which any parent may hold, and the name as written if it is no parent.
    """
    meta = {**(exposure.raw.get("meta") or {}), **(exposure.config.get("meta") or {})}
    given: Any = COLUMNS.of(exposure.raw) or meta.get("columns") or []
    if isinstance(given, dict):
        pairs = [(str(model), name) for model in given for name in _names(exposure, given[model])]
    else:
        pairs = [name.rpartition(".")[::2] for name in _names(exposure, given)]
    parents: dict[str, str] = {}
    for node in (project.nodes[key] for key in exposure.parents if key in project.nodes):
        names = node.name, node.id.split(".", 2)[2], node.id
        parents |= dict.fromkeys(map(str.lower, names), node.id)
    return [(parents.get(model.lower(), model) or None, column) for model, column in pairs]


def _names(exposure: Node, given: Any) -> list[str]:
    names = given.split(",") if isinstance(given, str) else given
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise DexError(
            f"The `columns` in the meta of {exposure.id} must be a list of `model.column`, or a"
            " mapping from each model to a list of its columns."
        )
    return [name.strip() for name in names]


def owner(exposure: Node) -> str | None:
    given = exposure.raw.get("owner") or {}
    email = given.get("email")
    return given.get("name") or (", ".join(email) if isinstance(email, list) else email) or None
