"""What the warehouse's catalog and the project say about the relations that a model reads."""

from functools import cache

from sqlglot import exp

from dbt_dex.analysis.declared import declared_grains
from dbt_dex.core.errors import CompileError
from dbt_dex.core.records import Object
from dbt_dex.core.run import Run, Site
from dbt_dex.sql.parse import NotUnderstood, relation_key
from dbt_dex.sql.spelling import plain_joins


class Catalog:
    def __init__(self, site: Site, run: Run) -> None:
        self._site = site
        objects: list[Object] = site.dex._catalog(run)
        self._by_key = {obj["id"].replace('"', "").lower(): obj for obj in objects}
        self.by_node = {node: obj for obj in objects for node in obj["nodes"]}
        self.grains = declared_grains(site.project)
        self.query = cache(self._query)

    def _query(self, node_id: str) -> exp.Query:
        """A model's freshly compiled SQL, as a full refresh would run it."""
        dialect = self._site.warehouse.dialect
        return plain_joins(self._site.dbt.compile(node_id), dialect, self._columns)

    def _columns(self, key: str) -> list[str] | None:
        obj = self._by_key.get(key)
        return [column["name"] for column in obj["columns"]] if obj else None

    def find(self, table: exp.Table | None) -> Object | None:
        return self._by_key.get(relation_key(table)) if table else None

    def is_key(self, table: exp.Table, names: list[str]) -> bool:
        obj, given = self.find(table), {name.lower() for name in names}
        if not obj:
            return False
        keys = self.declared_keys(table) or [
            [column["name"]] for column in obj["columns"] if column["role"].startswith("own")
        ]
        return any({name.lower() for name in key} <= given for key in keys)

    def declared_keys(self, table: exp.Table) -> list[list[str]]:
        nodes = obj["nodes"] if (obj := self.find(table)) else []
        keys = (key for node in nodes for key in self.grains.get(node, []))
        return [[name.lower() for name in key] for key in keys]

    def model_query(self, table: exp.Table) -> exp.Query | None:
        obj = self.find(table)
        if not obj or not (obj["node"] or "").startswith("model."):
            return None
        try:
            return self.query(obj["node"])
        except (NotUnderstood, CompileError):
            return None
