"""Pair each node with its baseline, and tell which ones were edited."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from dbt_dex.project.manifest import Node, Project

BUILT = ("model", "seed", "snapshot")
_COSMETIC = {"tags", "meta", "docs", "group", "access", "description"}


def relation(node: Node) -> tuple[object, ...] | None:
    """Where a node is built, in terms that do not depend on the target."""
    if node.kind not in BUILT or node.materialized == "ephemeral":
        return None
    given = node.raw.get("unrendered_config") or {}
    places = ("database", "schema", "target_database", "target_schema")
    return *(given.get(key, node.config.get(key)) for key in places), node.raw["alias"].lower()


class Edits:
    def __init__(self, before: Project, after: Project) -> None:
        self.before, self.after = before, after
        builders = {relation(node): node for node in before.of_kind(*BUILT) if relation(node)}
        self.old = {
            key: old
            for key, node in after.nodes.items()
            if (old := builders.get(relation(node)) or before.nodes.get(key))
        }
        """For each node, what built its relation in the baseline, or else its own earlier self."""

    @cached_property
    def macros(self) -> set[str]:
        """The project's and packages' macros that were added, removed or changed."""
        old, new = (side.manifest["macros"] for side in (self.before, self.after))
        return {
            key
            for key in old.keys() | new.keys()
            if key.split(".")[1] not in ("dbt", "dex", f"dbt_{self.after.adapter}")
            and old.get(key, {}).get("macro_sql") != new.get(key, {}).get("macro_sql")
        }

    def why(self, node: Node) -> str | None:
        """How the node itself differs from the baseline, or None."""
        old = self.before.nodes.get(node.id)
        if not old or self.old[node.id] is not old:
            return "new"
        if old.raw.get("raw_code") != node.raw.get("raw_code") or _data(old) != _data(node):
            return "edited"
        if _settings(old) != _settings(node) or relation(old) != relation(node):
            return "configured"
        if set(old.parents) != set(node.parents):
            return "repointed"
        if self.macros and self.macros & set(self.after.macros_of(node)):
            return "macro edited"
        if node.kind == "source":
            same = self.before.catalog.get(node.id) == self.after.catalog.get(node.id)
            return None if same else "changed in the catalog"
        texts = {_compiled(old), _compiled(node)} - {None}
        # The two manifests may simply hold different sides of is_incremental().
        branching = "is_incremental" in (node.raw.get("raw_code") or "")
        if branching and not re.search(r"\b(env_)?var\(", node.raw["raw_code"]):
            return None
        return "compiles differently" if len(texts) > 1 else None


def _data(node: Node) -> object:
    fields = ("given", "expect", "identifier", "entities", "dimensions", "measures")
    checksum = node.raw["checksum"]["checksum"] if node.kind == "seed" else None
    return checksum, [node.raw.get(name) for name in fields]


def _settings(node: Node) -> object:
    config: Mapping[str, Any] = {k: v for k, v in node.config.items() if v and k not in _COSMETIC}
    enforced = (node.config.get("contract") or {}).get("enforced")
    promised = {name: column.get("data_type") for name, column in node.columns.items() if enforced}
    read = (node.raw.get("meta"), node.config.get("meta")) if node.kind == "exposure" else None
    return {k: v for k, v in config.items() if k not in ("schema", "database")}, promised, read


def _compiled(node: Node) -> str | None:
    """The compiled SQL without the database and schema of any relation."""
    sql = node.raw.get("compiled_code")
    return sql and re.sub(r'(["`])[^"`\n]+\1\.(?=["`])', "", sql)
