"""A model's inputs, with what the project declares of them, and its SQL over invented rows."""

from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from dbt_dex.analysis.declared import declared_grains
from dbt_dex.commands.mutate.subject import parents_of
from dbt_dex.core.lab import Lab
from dbt_dex.core.warehouse import Compiler
from dbt_dex.profiler.calls import Sql
from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.relations import node_key
from dbt_dex.sql.parse import INLINED, NotUnderstood, parse, relation_key

Row = dict[str, Any]
Fixture = list[list[Row]]
"""Rows for each input. A column that a row lacks is null."""
_CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentDatetime, exp.Localtimestamp)


@dataclass(frozen=True)
class Input:
    key: str
    """How the compiled SQL names it."""
    calls: list[str]
    """How a unit test names it. A seed that is also a source has two names."""
    as_sql: bool
    """Whether dbt needs its fixture as SQL, having no relation to take the types from."""
    types: dict[str, str]
    keys: list[list[str]]
    required: set[str]
    accepted: dict[str, list[Any]]

    def sql(self, sql: Sql, rows: list[Row]) -> str:
        def cell(name: str, value: object) -> str:
            text = "null" if value is None else sql.literal(str(value))
            return f"cast({text} as {self.types[name]}) as {sql.quote(name)}"

        def select(row: Row) -> str:
            return "select " + ", ".join(cell(name, row.get(name)) for name in self.types)

        return "\nunion all\n".join(map(select, rows)) or f"{select({})} limit 0"


def read_inputs(
    project: Project, compiler: Compiler, lab: Lab, model: Node, incremental: bool, scratch: str
) -> list[Input]:
    nodes = parents_of(project, model) + [model] * incremental
    grains, by_key = declared_grains(project), dict[str, list[Node]]()
    for node in nodes:
        by_key.setdefault(node_key(node), []).append(node)

    inputs = []
    for number, (key, same) in enumerate(by_key.items()):
        node = same[0]
        as_sql = node.materialized == "ephemeral" or node is model
        source = (
            f"(\n{compiler.compile(node.id)}\n) dex_input" if as_sql else node.raw["relation_name"]
        )
        lab.create(f"{scratch}_{number}", f"select * from {source} where 1 = 0")
        types = lab.column_types(f"{scratch}_{number}")
        spelling = {name.lower(): name for name in types}
        tests = {
            (t.test_name, spelling.get(str(t.arguments.get("column_name")).lower().strip('"'))): t
            for each in same
            for t in project.children[each.id]
            if t.test_name and project.subject(t) is each
        }
        declared = (grain for each in same for grain in grains.get(each.id, []))
        keys = [[spelling.get(name.lower(), name) for name in grain] for grain in declared]
        required = {
            spelling.get(name.lower())
            for name, column in node.columns.items()
            for constraint in column.get("constraints") or []
            if constraint["type"] in ("not_null", "primary_key")
        }
        required.update((column for kind, column in tests if kind == "not_null"), *keys)
        accepted = {
            c: values
            for (kind, c), t in tests.items()
            if kind == "accepted_values" and c and (values := _accepted(lab.test_arguments(t.id)))
        }
        calls = ["this" if each is model else call_of(each, model) for each in same]
        inputs.append(Input(key, calls, as_sql, types, keys, {n for n in required if n}, accepted))
    return inputs


def _accepted(arguments: dict[str, Any]) -> list[Any]:
    """The values of an `accepted_values` test that a fixture can hold."""
    given = arguments.get("values")
    values = list(given) if isinstance(given, list | tuple) else []
    if not arguments.get("quote", True):  # each is SQL
        values = [value.strip("'") if isinstance(value, str) else value for value in values]
    return [v for v in values if isinstance(v, str | int | float) and "{" not in str(v)]


def call_of(node: Node, model: Node) -> str:
    if node.kind == "source":
        return f"source({node.raw['source_name']!r}, {node.name!r})"
    package = "" if node.package == model.package else f"{node.package!r}, "
    version = "" if node.raw.get("version") is None else f", v={node.raw['version']!r}"
    return f"ref({package}{node.name!r}{version})"


def over_fixtures(sql: str, inputs: list[Input], dialect: str | None, shaken: bool = False) -> str:
    """The SQL reading `dex_input_<n>` for each input.

    With `shaken`, its clock reads years ahead and tied rows share a row number. A result that this
    changes is not one to expect.
    """
    query, numbers = parse(sql, dialect), {each.key: n for n, each in enumerate(inputs)}
    for cte in [each for each in query.ctes if each.alias.lower().startswith(INLINED)]:
        cte.pop()
    if not query.ctes:
        query.set("with_", None)
    own = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    for table in list(query.find_all(exp.Table)):
        if (key := relation_key(table)) in numbers:
            table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
            table.args.update(
                db=None, catalog=None, this=exp.to_identifier(f"dex_input_{numbers[key]}")
            )
        elif key not in own and not isinstance(table.this, exp.GenerateSeries | exp.Unnest):
            raise NotUnderstood("it reads something that is no `ref` or `source`")
    for node in list(query.find_all(*_CLOCKS, exp.Anonymous)) if shaken else []:
        if isinstance(node, _CLOCKS) or node.name.lower() in ("now", "getdate", "sysdate", "today"):
            kind = "date" if isinstance(node, exp.CurrentDate) else "timestamp"
            moment = "2061-07-19" if kind == "date" else "2061-07-19 13:17:23"
            node.replace(exp.cast(exp.Literal.string(moment), kind))
    for window in list(query.find_all(exp.Window)) if shaken else []:
        if isinstance(window.this, exp.RowNumber) and window.find(exp.Column):
            window.set("this", exp.Rank())
    return query.sql(dialect, copy=False)
