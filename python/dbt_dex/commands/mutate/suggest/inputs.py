"""A model's inputs, with what the project declares of them, and its SQL over invented rows."""

from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from dbt_dex.analysis.declared import declared_grains
from dbt_dex.commands.mutate.subject import parents_of
from dbt_dex.core.lab import Lab
from dbt_dex.core.run import Site
from dbt_dex.project.manifest import Node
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

    def sql(self, site: Site, rows: list[Row]) -> str:
        def select(row: Row) -> str:
            values = {
                n: "null" if row.get(n) is None else site.dex._literal(str(row[n]))
                for n in self.types
            }
            casts = (
                f"cast({values[n]} as {kind}) as {site.dex._quote(n)}"
                for n, kind in self.types.items()
            )
            return f"select {', '.join(casts)}"

        return "\nunion all\n".join(map(select, rows)) or f"{select({})} limit 0"


def read_inputs(site: Site, lab: Lab, model: Node, incremental: bool, scratch: str) -> list[Input]:
    nodes = parents_of(site, model) + [model] * incremental
    grains, by_key = declared_grains(site.project), dict[str, list[Node]]()
    for node in nodes:
        by_key.setdefault(node_key(node), []).append(node)

    inputs = []
    for number, (key, same) in enumerate(by_key.items()):
        node = same[0]
        as_sql = node.materialized == "ephemeral" or node is model
        source = (
            f"(\n{site.dbt.compile(node.id)}\n) dex_input" if as_sql else node.raw["relation_name"]
        )
        lab.create(f"{scratch}_{number}", f"select * from {source} where 1 = 0")
        types = lab.column_types(f"{scratch}_{number}")
        spelling = {name.lower(): name for name in types}
        tests = {
            (
                test.test_name,
                spelling.get(str(test.arguments.get("column_name")).lower().strip('"')),
            ): test
            for each in same
            for test in site.project.children[each.id]
            if test.test_name and site.project.subject(test) is each
        }
        keys = [
            [spelling.get(n.lower(), n) for n in k]
            for each in same
            for k in grains.get(each.id, [])
        ]
        constrained = {
            spelling.get(name.lower())
            for name, column in node.columns.items()
            if any(
                c["type"] in ("not_null", "primary_key") for c in column.get("constraints") or []
            )
        }
        required = (
            {c for kind, c in tests if kind == "not_null"}
            | constrained
            | {n for k in keys for n in k}
        )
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
            node.replace(
                exp.cast(
                    exp.Literal.string("2061-07-19 13:17:23"[: 10 if kind == "date" else None]),
                    kind,
                )
            )
    for window in list(query.find_all(exp.Window)) if shaken else []:
        if isinstance(window.this, exp.RowNumber) and window.find(exp.Column):
            window.set("this", exp.Rank())
    return query.sql(dialect, copy=False)
