"""dbt-dex's knowledge of a project that is given as SQL and tests, with no dbt run to wait for."""

import re
from types import SimpleNamespace

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.mutation.variant import Variant
from dbt_dex.project.manifest import Project
from dbt_dex.semantics.equivalents import Equivalence

COLUMNS = {"id": "INTEGER", "k": "INTEGER", "x": "INTEGER", "s": "VARCHAR"}
DEFAULTS = {"severity": "ERROR", "error_if": "!= 0", "warn_if": "!= 0", "fail_calc": "count(*)"}


class InventedProject:
    """The seeds `a`, `b` and `c` have `COLUMNS`. SQL names a relation as `main.a`."""

    def __init__(self, adapter="duckdb"):
        metadata = {"adapter_type": adapter, "project_name": "p"}
        self.manifest = {"metadata": metadata, "nodes": {}, "macros": {}}
        self.ids, self.columns, self.sql = {}, {}, {}
        for name in "abc":
            self._relation("seed", name, COLUMNS, [], {})

    def _node(self, kind, name, parents, config, **more):
        key = f"{kind}.p.{name}"
        self.manifest["nodes"][key] = {
            **{"unique_id": key, "resource_type": kind, "name": name, "package_name": "p"},
            **{"original_file_path": name, "config": config, **more},
            "depends_on": {"nodes": [self.ids[each] for each in parents]},
        }
        return key

    def _relation(self, kind, name, columns, parents, config, **more):
        more |= {"relation_name": f"main.{name}", "language": "sql", "alias": name}
        self.ids[name] = self._node(kind, name, parents, config, **more)
        self.columns[self.ids[name]] = columns

    def model(self, name, sql, columns=COLUMNS, constraints=(), **config):
        parents = sorted(set(re.findall(r"main\.(\w+)", sql)))
        config = {"materialized": "table"} | config
        self._relation("model", name, columns, parents, config, constraints=list(constraints))
        self.sql[self.ids[name]] = sql
        return self

    def test(self, kind, table, column, config=None, **arguments):
        """Gives its unique id."""
        name = f"{kind}_{table}_{''.join(column)}"
        arguments["column_name" if isinstance(column, str) else "combination_of_columns"] = column
        parents = [table, *re.findall(r"'(\w+)'", arguments.get("to", ""))]
        more = {"test_metadata": {"name": kind, "kwargs": arguments}}
        config = DEFAULTS | (config or {})
        return self._node("test", name, parents, config, attached_node=self.ids[table], **more)

    def read(self):
        compiler = SimpleNamespace(compile=lambda key, *_: self.sql[key], manifest_rest=dict)
        reading = SimpleNamespace(warehouse=SimpleNamespace(dialect="duckdb"))
        self.knowledge = Knowledge(Project(self.manifest), compiler, None, reading)
        self.knowledge.built = self.columns
        return self

    def node(self, name):
        return self.knowledge.project.nodes[self.ids[name]]

    def proven(self, name):
        return self.knowledge.proven(self.node(name))

    def equivalents(self, name):
        """The operator, the SQL and the proof of each mutant that is proven to change nothing."""
        bound = self.knowledge.bound(self.node(name))
        proofs = Equivalence(bound, self.knowledge.prover(bound))
        variant = Variant(bound.text, "duckdb")
        for defect in variant.defects.values():
            if proof := proofs.proof(defect.operator.name, [defect.node]):
                sql = variant.mutated(defect)
                for slot, [parent] in bound.parents.items():
                    sql = sql.replace(f"dex.{slot}", parent.relation_name)
                yield defect.operator.name, sql, proof
