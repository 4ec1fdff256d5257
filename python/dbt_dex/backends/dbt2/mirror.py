"""The project's mirror in dbt-core: each node holds the SQL that dbt 2 compiled, and its `ref`s.

So dbt-core can inline, clone and unit test a project whose YAML and macros it could not read.
"""

import csv
import re
from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from dbt_dex.backends.dbt_core import private
from dbt_dex.backends.dbt_core.compiler import DbtCompiler
from dbt_dex.backends.dbt_core.connection import Connection
from dbt_dex.backends.dbt_core.fetched import kind_of_read
from dbt_dex.core.dbt2 import Dbt2
from dbt_dex.core.errors import CompileError
from dbt_dex.core.lab import Place
from dbt_dex.core.warehouse import DocsSite
from dbt_dex.project.macro_calls import MacroCalls, tags, words
from dbt_dex.project.manifest import Node, Project
from dbt_dex.sql.parse import INLINED

_WRAPPED = re.compile(
    r"(?s).*--EPHEMERAL-SELECT-WRAPPER-START\s*select \* from \(\n?(.*?)\n?"
    r"--EPHEMERAL-SELECT-WRAPPER-END\s*\)\s*"
)
_ADAPTER_CALL = re.compile(r"\badapter\b(?:\s*\.\s*(\w+)|\s*\[)")
_QUERIES = {"run_query", "statement", "load_result"}
_FAILS = "{{ exceptions.raise_compiler_error('not compiled') }}"
_COMMON = "unique_id name package_name path original_file_path fqn"
_RELATION = f"{_COMMON} database schema relation_name"


class Dbt2Compiler(DbtCompiler):
    """Compiles the mirror, which it builds on first use."""

    def __init__(self, connection: Connection, dbt: Dbt2, project: Project) -> None:
        super().__init__(connection)
        self._dbt, self.project = dbt, project
        macros = project.manifest["macros"].items()
        self._macro_calls = MacroCalls(
            {key: macro["macro_sql"] for key, macro in macros if macro["name"] != "is_incremental"}
        )
        self._calls: dict[str, tuple[str, str]] = {}
        self._foreign: set[str] = set()
        self.unlinked: set[str] = set()
        """The nodes that name a parent in some other way than `ref` spells it."""
        self.unusable: dict[str, str] = {}
        """Why a unit test has no mirror."""

    @property
    def manifest(self) -> Any:
        with self._lock:
            if not self._manifest.nodes:
                self._mirror()
        return self._manifest

    def compile(self, node_id: str, incremental: bool = False) -> str:
        if self._own_is_incremental and self.project.nodes[node_id].materialized == "incremental":
            raise CompileError("on dbt 2, the project's own `is_incremental` cannot be overridden")
        if self.manifest and node_id in self._foreign:
            raise CompileError("dbt-core, which tries its SQL for dbt 2, cannot read its config")
        return super().compile(node_id, incremental)

    def variant(
        self, entry: Mapping[str, Any], places: Mapping[str, Place], incremental: bool = False
    ) -> str:
        key = entry["unique_id"]
        if self.reads(key) or entry["raw_code"] != self.project.nodes[key].raw_code:
            raise CompileError("on dbt 2, its Jinja cannot be rendered over other parents")
        return super().variant(
            {**entry, "raw_code": self.manifest.nodes[key].raw_code}, places, incremental
        )

    def as_built(
        self, entry: Mapping[str, Any], places: Mapping[str, Place], incremental: bool = False
    ) -> str:
        raise CompileError("its SQL depends on flags.WHICH, so only a build shows what it runs")

    def checkout(self, root: Path, scratch: Path) -> None:
        return None

    def manifest_rest(self) -> dict[str, Any]:
        return {name: self.project.manifest[name] for name in ("metadata", "macros")}

    def docs_site(self) -> DocsSite:
        root = self._dbt.root
        names = yaml.safe_load((root / "dbt_project.yml").read_bytes()).get("asset-paths") or []
        assets = [root / name for name in names if (root / name).is_dir()]
        manifest = deepcopy(dict(self.project.manifest))
        return super().docs_site()._replace(manifest=manifest, assets=assets)

    def reads(self, node_id: str) -> set[str]:
        """dbt 2 cannot be watched at work, so this goes by the text."""
        texts = self._written(node_id)
        methods = (name for text in texts for name in _ADAPTER_CALL.findall(tags(text)))
        kinds = set(filter(None, map(kind_of_read, methods)))
        return kinds | {"rows"} if any(words(text) & _QUERIES for text in texts) else kinds

    def _written(self, node_id: str) -> list[str]:
        """A node's Jinja, and that of the macros which it may call."""
        node = self.project.nodes[node_id]
        text = f"{node.raw_code}\n{node.arguments}"
        return [text, *self._macro_calls.of(text).values()]

    def _note_fetched(self, node: Any, read: set[str]) -> None:
        """The mirror's SQL already holds what was fetched, so the original's text is judged."""
        key = node.unique_id.partition("__dex_trial_")[0]
        if key in self.project.nodes and (read := self.reads(key)):
            node = copy(node)
            node.raw_code = "\n".join(self._written(key))
            super()._note_fetched(node, read)

    @cached_property
    def _own_is_incremental(self) -> bool:
        manifest = self.project.manifest
        return f"macro.{manifest['metadata']['project_name']}.is_incremental" in manifest["macros"]

    def _mirror(self) -> None:
        nodes = self.project.of_kind("model", "seed", "snapshot", "test")
        full, branch = self._dbt.compile(None if self._own_is_incremental else False), {}
        if not self._own_is_incremental and any(n.materialized == "incremental" for n in nodes):
            branch = self._dbt.compile(incremental=True)
        sources = {node.id: _source(node) for node in self.project.of_kind("source")}
        mirrored = {}
        for node in nodes:
            try:
                mirrored[node.id] = _node(node)
            except (ValueError, LookupError):  # dbt-core has no such config, as `compile` says
                mirrored[node.id] = _node(replace(node, config={}))
                self._foreign.add(node.id)
        for key, mirror in (mirrored | sources).items():
            self._learn_call(self.project.nodes[key], mirror)
        for node in nodes:
            mirror = mirrored[node.id]
            mirror.depends_on.nodes = [
                key for key in node.parents if key in mirrored or key in sources
            ]
            mirror.raw_code = self._template(node, full.get(node.id))
            if node.materialized == "incremental":
                later = self._template(node, branch.get(node.id))
                mirror.raw_code = (
                    f"{{% if is_incremental() %}}{later}{{% else %}}{mirror.raw_code}{{% endif %}}"
                )
        units = {}
        for node in self.project.of_kind("unit_test"):
            try:
                units[node.id] = self._unit_test(node)
            except CompileError as error:
                self.unusable[node.id] = str(error)
        private.adopt(self._manifest, mirrored, sources, units)

    def _learn_call(self, node: Node, mirror: Any) -> None:
        if node.kind == "source":
            call = f"source({node.source_name!r}, {node.name!r})"
        else:
            call = f"ref({node.package!r}, {node.name!r}, v={node.version!r})"
        name = str(self.adapter.Relation.create_from(self.adapter.config, mirror))
        if node.materialized == "ephemeral":
            self._calls[node.id] = f"{INLINED}{node.alias}", call
        elif node.kind != "test" and name == node.relation_name:
            self._calls[node.id] = name, call

    def _template(self, node: Node, sql: str | None) -> str:
        if sql is None:
            return _FAILS
        sql = own[1] if (own := _WRAPPED.fullmatch(sql)) else sql
        calls = dict(self._calls[key] for key in node.parents if key in self._calls)
        if node.materialized == "incremental" and node.id in self._calls:
            calls[self._calls[node.id][0]] = "this"
        for parent in filter(None, map(self.project.nodes.get, node.parents)):
            name = parent.alias or parent.identifier or parent.name
            linked = parent.id in self._calls and self._calls[parent.id][0] in sql
            if not linked and re.search(rf"(?i)\.\W?{re.escape(name)}\b", sql):
                self.unlinked.add(node.id)
        names = "".join(rf"|(?<![\w$.]){re.escape(name)}(?![\w$])" for name in calls)
        return re.sub(r"\{" + names, lambda m: "{{ " + calls.get(m[0], "'{'") + " }}", sql)

    def _unit_test(self, node: Node) -> Any:
        overrides = node.raw.get("overrides") or {}
        if {name for group in overrides.values() for name in group or ()} - {"is_incremental"}:
            raise CompileError("on dbt 2, no override but `is_incremental` can be applied")
        if self.unlinked.intersection(node.parents):
            raise CompileError("on dbt 2, the model's inputs cannot all be found in its SQL")
        fields = _fields(node, f"{_COMMON} resource_type model version schema")
        fields |= {"overrides": _set(overrides), "depends_on": {"nodes": node.parents}}
        fields["given"] = [self._fixture(node, each) for each in node.raw["given"]]
        fields["expect"] = self._fixture(node, node.raw["expect"])
        return private.UnitTestDefinition.from_dict(fields)

    def _fixture(self, test: Node, given: dict[str, Any]) -> dict[str, Any]:
        """dbt-core reads files and CSV while it parses, and dbt 2 only when it runs the test."""
        rows, root = given.get("rows"), self._dbt.root
        if given.get("fixture"):
            homes: list[Path] = [root / "dbt_packages" / test.package, root]
            paths = [path for home in homes if (path := home / given["fixture"]).is_file()]
            rows = paths[0].read_text("utf-8-sig") if paths else None
        if rows is None:
            raise CompileError("on dbt 2, a fixture needs rows or a file of its own")
        if given["format"] == "csv":
            rows = [
                {k: v or None for k, v in r.items()} for r in csv.DictReader(rows.splitlines(True))
            ]
        if isinstance(rows, list) and rows:  # dbt-core takes the columns from the first row
            names = dict.fromkeys(name for row in rows for name in row)
            rows = [names | row for row in rows]
        return _set(given | {"rows": rows, "fixture": None})


def _set(fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _fields(node: Node, names: str) -> dict[str, Any]:
    return {name: node.raw.get(name) for name in names.split()}


def _node(node: Node) -> Any:
    """A test is a singular one, and all that `ref` can name is a model."""
    fields = _fields(node, f"{_RELATION} alias checksum")
    config = {k: v for k, v in _set(node.config).items() if not k.endswith("hook")}
    if node.kind == "test":
        return private.SingularTestNode.from_dict(
            fields | {"resource_type": "test", "config": config}
        )
    fields |= {"resource_type": "model", "access": "public"}
    if node.kind == "model":
        kept = ("name", "data_type", "quote", "constraints")
        fields |= _set(_fields(node, "version latest_version contract")) | {"config": config}
        fields["constraints"] = list(map(_set, node.constraints))
        fields["columns"] = {
            name: _set({key: column.get(key) for key in kept})
            | {"constraints": list(map(_set, column.get("constraints") or []))}
            for name, column in node.columns.items()
        }
    return private.ModelNode.from_dict(fields)


def _source(node: Node) -> Any:
    fields = _fields(node, f"{_RELATION} resource_type source_name identifier")
    quoting = {
        part: bool(re.search(rf'["`]{re.escape(str(fields[part]))}["`]', fields["relation_name"]))
        for part in ("database", "schema", "identifier")
    }
    more = {"quoting": quoting, "source_description": "", "loader": ""}
    return private.SourceDefinition.from_dict(fields | more)
