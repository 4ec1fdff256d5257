"""One digest for each node, which changes with anything in the project that can change its rows.

Edit a macro that `stg_orders` calls, and the fingerprints of `stg_orders` and of all below it
change. Revert the edit, and they are as before. A description is no part of one.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256

from dbt_dex.core.memo import remembered
from dbt_dex.core.warehouse import Compiler
from dbt_dex.core.workspace import Workspace
from dbt_dex.project.macro_calls import MacroCalls
from dbt_dex.project.manifest import RELATIONS, Node, Project
from dbt_dex.project.relations import node_key
from dbt_dex.project.variables import Variables, names_read

_ONLY_FOR_DOCS = ("docs", "persist_docs", "description", "doc_blocks")
_OF_ONE_KIND = {
    "seed": ("checksum",),
    "source": ("relation_name",),
    "unit_test": ("given", "expect", "overrides"),
}
_BUILT_IN = ("macro.dbt.", "macro.dex.")


@dataclass
class Fingerprints:
    """Each covers a node's file, config, columns, tests, macros and variables, and its parents'."""

    project: Project
    workspace: Workspace
    compiler: Compiler | None

    def of(self, *keys: str) -> str:
        """The fingerprint of one node, or of several together. An unknown node has one too."""
        return _digest([self._by_node.get(key) for key in keys])

    @cached_property
    def of_project(self) -> str:
        """Leaves out dbt-dex's own models, which a variable switches on for one build."""
        nodes = self.project.of_kind(*RELATIONS, "exposure")
        return self.of(*sorted(node.id for node in nodes if node.package != "dex"))

    @cached_property
    def _by_node(self) -> dict[str, str]:
        project, own = self.project, self._own_digests()
        # A source can name the table that a seed or a model builds.
        builders = {node_key(n): own[n.id] for n in project.of_kind("model", "seed", "snapshot")}
        inherited: dict[str, str] = {}
        found = {}
        for node in project.parents_first():
            children = project.children[node.id]
            tests, units = (
                sorted(own[child.id] for child in children if child.kind == kind)
                for kind in ("test", "unit_test")
            )
            parents = [inherited.get(key) for key in sorted(node.parents)]
            builder = builders.get(node_key(node)) if node.kind == "source" else None
            inherited[node.id] = _digest([own[node.id], tests, parents, builder])
            found[node.id] = _digest([inherited[node.id], units])  # which say nothing of its rows
        return found

    def _own_digests(self) -> dict[str, str]:
        manifest = self.compiler.manifest_rest() if self.compiler else self.project.manifest
        macros = {
            key: macro["macro_sql"]
            for key, macro in manifest["macros"].items()
            if not key.startswith(_BUILT_IN)
        }
        calls, adapter = MacroCalls(macros), manifest["metadata"]["adapter_type"]
        variables = cache(Variables(self.workspace.root, self.workspace.var_scopes[-1]).digests)

        def digest(node: Node) -> str:
            settings = _settings(node)
            storing = [f"materialization_{node.materialized}_{a}" for a in ("default", adapter)]
            jinja = f"{{{{ {' '.join(storing)} }}}} {node.raw_code} {settings}"
            texts = [jinja, *(sql for _, sql in sorted(calls.of(jinja).items()))]
            names = set[str]().union(*map(names_read, texts))
            values = _values(names, variables(node.package)) if names else []
            return _digest([node.id, list(map(_text_digest, texts)), values])

        return {key: digest(node) for key, node in self.project.nodes.items()}


def _settings(node: Node) -> str:
    """All that YAML and `config()` say of it. Hooks and tests' arguments hold Jinja too."""
    entries = [node.config, *node.columns.values()]
    said = [{k: v for k, v in each.items() if k not in _ONLY_FOR_DOCS} for each in entries]
    more = [node.raw.get(name) for name in ("constraints", *_OF_ONE_KIND.get(node.kind, ()))]
    text = json.dumps([said, node.arguments, more], sort_keys=True, default=str)
    return text.replace('\\"', '"')


def _values(names: Iterable[str], variables: dict[str, str]) -> list[object]:
    values: list[object] = []
    for name in sorted(names):
        function, _, key = name.partition(" ")
        if name == "var *":
            values.append({k: v for k, v in variables.items() if not k.startswith("var dex_")})
        elif function == "var":
            values.append(variables.get(name))
        elif not key.startswith("DBT_ENV_SECRET"):
            values.append(os.environ.get(key))
    return values


def _digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


# Many nodes call the same long macros.
_text_digest = remembered(_digest)
