"""What the warehouse's catalog and the project say about the relations that a model reads."""

from functools import cache

from sqlglot import exp

from dbt_dex.core.errors import CompileError
from dbt_dex.core.records import Object
from dbt_dex.core.warehouse import Compiler
from dbt_dex.project.declared import declared_grains
from dbt_dex.project.manifest import Project
from dbt_dex.sql.parse import NotUnderstood, relation_key
from dbt_dex.sql.spelling import plain_joins


class Relations:
    def __init__(
        self, objects: list[Object], project: Project, compiler: Compiler, dialect: str | None
    ) -> None:
        self._compiler, self._dialect = compiler, dialect
        self._by_key = {obj["id"].replace('"', "").lower(): obj for obj in objects}
        self.by_node = {node: obj for obj in objects for node in obj["nodes"]}
        self._grains = declared_grains(project)
        self.query, self.sql = cache(self._query), compiler.compile

    def _query(self, node_id: str) -> exp.Query:
        """A model's freshly compiled SQL, as a full refresh would run it."""
        return plain_joins(self._compiler.compile(node_id), self._dialect, self._columns)

    def _columns(self, key: str) -> list[str] | None:
        obj = self._by_key.get(key)
        return [column["name"] for column in obj["columns"]] if obj else None

    def grains(self, node_id: str) -> list[list[str]]:
        """A node's declared keys, in lower case."""
        return [[name.lower() for name in key] for key in self._grains.get(node_id, [])]

    def find(self, table: exp.Table | None) -> Object | None:
        return self._by_key.get(relation_key(table)) if table else None

    def node_of(self, table: exp.Table | None) -> str:
        """The node, or else the object, that a table names. Empty if that is not known."""
        return (obj["node"] or obj["id"]) if (obj := self.find(table)) else ""

    def is_key(self, table: exp.Table, names: list[str]) -> bool:
        """Whether these columns are declared, or named, as the relation's key."""
        obj, given = self.find(table), {name.lower() for name in names}
        if not obj:
            return False
        keys = self.declared_keys(table) or [
            [column["name"]] for column in obj["columns"] if column["role"].startswith("own")
        ]
        return any({name.lower() for name in key} <= given for key in keys)

    def declared_keys(self, table: exp.Table | None) -> list[list[str]]:
        nodes = obj["nodes"] if (obj := self.find(table)) else []
        return [key for node in nodes for key in self.grains(node)]

    def model_query(self, table: exp.Table) -> exp.Query | None:
        obj = self.find(table)
        if not obj or not (obj["node"] or "").startswith("model."):
            return None
        try:
            return self.query(obj["node"])
        except (NotUnderstood, CompileError):
            return None
