from itertools import pairwise

import duckdb
import pytest

from dbt_dex.report.dbml import dbml
from dbt_dex.report.flowchart import column_flowchart, table_flowchart
from dbt_dex.report.graph import GraphColumn, GraphTable, LineageGraph, Ref
from dbt_dex.semantics.columns.resolver import Resolver
from dbt_dex.semantics.columns.shape import Field, Origin, Shape
from dbt_dex.semantics.edges import Arrow
from dbt_dex.sql.parse import parse
from dbt_dex.sql.types import named
from harness import Project
from parsers import assert_dbml, assert_mermaid

TABLES = {
    "a": {"x": "int", "id": "int", "y": "int", "s": "struct(p int, q text)"},
    "b": {"z": "text", "id": "int", "l": "int[]"},
}
# Each query, with what feeds its last column and what only decides its rows.
QUERIES = [
    ("select * exclude (s) from a", "a.y", ""),
    ("select * exclude (s) replace (x + 1 as y) from a", "a.x", ""),
    ("select * rename (s as t) from a", "a.s", ""),
    ("with c as (select * from b), d as (select c.* from c) select * from d", "b.l", ""),
    ("select columns('^[xy]$') from a", "a.y", ""),
    ("select x, y from a union all select 1, id from b", "a.y b.id", ""),
    ("select x, id from a union all by name select id, 1 as x from b", "a.id b.id", ""),
    ("select id from a union all by name select z, id from b", "b.z", ""),
    ("select id from a except select id from b", "a.id", "b.id"),
    ("select * from a join b using (id)", "b.l", "a.id b.id"),
    ("select id from a full join b using (id)", "a.id b.id", "a.id b.id"),
    ("select * from a semi join b on a.x = b.id", "a.s", "a.x b.id"),
    ("select * from a unpivot (v for k in (x, y))", "a.x a.y", ""),
    ("unpivot a on x, y into name k value v", "a.x a.y", ""),
    ("unpivot a on x, y", "a.x a.y", ""),
    ("unpivot a on columns(* exclude (id, s)) into name k value v", "a.x a.y", ""),
    ("unpivot a on (x, id) as p, (id, y) as q into name k value v, w", "a.id a.y", ""),
    ("unpivot a on x as p, y + 1 as q", "a.x a.y", ""),
    ("with c as (select id, x, y from a) unpivot c on x, y", "a.x a.y", ""),
    ("pivot a on x in (1, 2) using sum(y) group by id", "a.y", "a.x a.id"),
    ("pivot a on x in (1), id in (3, 4) using sum(x) as t, max(y) as m", "a.y", "a.x a.id a.s"),
    ("pivot (from b) on z in ('p', 'q') group by id", "b.None", "b.z b.id"),
    ("select * from a pivot (sum(y) for x in (1, 2 as two) group by id)", "a.y", "a.x a.id"),
    ('\ufeffwith c as (\ufeffselect y as "\ufeffy" from a) select * from c', "a.y", ""),
    ("select #3 as v from a", "a.y", ""),
    ("select x.abs().greatest(a.y.abs()) as v from a", "a.x a.y", ""),
    (
        "with recursive r as (select x as p, 0 as q, 0 as t from a union select 0, p, q from r)"
        " select * from r",
        "a.x",
        "",
    ),
    ("select s.p, a.s.q from a", "a.s", ""),
    ("select {'m': x, 'n': y} as t from a", "a.x a.y", ""),
    (
        "select x from a qualify row_number() over (partition by id order by y) = 1",
        "a.x",
        "a.id a.y",
    ),
    ("select z, count(*) as n from b where id > 0 group by 1", "b.None", "b.id b.z"),
    ("select id, v from b, unnest(l) as u(v)", "b.l", ""),
]


def shape(table):
    fields = (
        Field(name, named(kind, "duckdb"), frozenset([Origin(table.name, name)]))
        for name, kind in TABLES[table.name].items()
    )
    return Shape(tuple(fields), frozenset([table.name]))


@pytest.mark.parametrize(("sql", "feeds", "decides"), QUERIES)
def test_the_engine_agrees_with_duckdb(sql, feeds, decides):
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name, columns in TABLES.items():
        database.execute(f"create table {name} ({', '.join(map(' '.join, columns.items()))})")
    real = database.sql(f"describe {sql}").fetchall()
    resolver = Resolver("duckdb", shape)
    found = resolver.query(parse(sql, "duckdb", pivots=True), {})

    assert found.unknown is None
    assert [field.name for field in found.fields] == [name for name, *_ in real]
    for field, (_, kind, *_) in zip(found.fields, real, strict=True):
        assert not field.type.known or field.type == named(kind, "duckdb")
    assert {f"{n}.{c}" for n, c in found.fields[-1].origins} == set(feeds.split())
    assert {f"{n}.{c}" for n, c in resolver.usage.row_origins} == set(decides.split())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    board = {"type": "dashboard", "owner": {"name": "Ann"}, "depends_on": ["ref('mart')"]}
    source = {"name": "raw", "schema": "main", "tables": [{"name": "customers"}]}
    files = {
        "seeds/customers.csv": "customer_id,email,tags\n1,a@example.com,x\n2,b@example.com,y\n",
        "seeds/orders.csv": "order_id,customer_id,amount\n1,1,5\n2,1,6\n3,2,7\n",
        "models/stg.sql": "{{ config(materialized='ephemeral') }}"
        " select customer_id, lower(email) as handle from {{ ref('customers') }}",
        "models/mart.sql": "select handle as who, count(*) as n, count(distinct handle) + 1 as kinds,"
        " sum(sum(amount)) over (partition by handle) as spent, if(handle = '', 1, 0) as blank"
        " from {{ ref('stg') }} join {{ ref('orders') }} using (customer_id) group by 1",
        "models/tags.sql": "select unnest(string_split(tags, ' ')) as tag from {{ ref('customers') }}",
        "models/opaque.sql": "select * from {{ source('raw', 'customers') }}",
        "models/schema.yml": {
            "version": 2,
            "sources": [source],
            "models": [
                {
                    "name": "mart",
                    "description": "It's \"odd\"\\\n'''",
                    "config": {"meta": {"owner": "Bo"}},
                }
            ],
            "exposures": [
                {"name": "named", **board, "config": {"meta": {"columns": ["mart.who"]}}},
                {"name": "counts", **board, "config": {"meta": {"columns": ["mart.kinds"]}}},
                {"name": "whole", **board},
            ],
        },
    }
    project = Project(tmp_path_factory.mktemp("lineage"), files=files)
    assert [project.dbt(step).code for step in ("seed", "run", "compile")] == [0, 0, 0]
    return project


def edges(outcome, kind):
    def end(edge, side):
        return ".".join(filter(None, [edge[side].split(".")[-1], edge[f"{side}_column"]]))

    found = (edge for edge in outcome.data["edges"] if edge["kind"] == kind)
    return {f"{end(edge, 'source')}>{end(edge, 'target')}" for edge in found}


def flagged(outcome):
    flags = outcome.data["pii"]["columns"]
    return {f"{f['node'].split('.')[-1]}.{f['column']}" for f in flags if not f["waived"]}


def test_value_edges_are_apart_from_row_edges(project):
    outcome = project.cli("lineage")
    assert {"stg.handle>mart.who", "orders>mart.n"} <= edges(outcome, "value")
    assert "orders.customer_id>mart" in edges(outcome, "rows")
    assert not any(edge.startswith("orders.customer_id") for edge in edges(outcome, "value"))
    assert edges(outcome, "unpack") == {"customers.tags>tags"}
    assert "customers>opaque" in edges(outcome, "table")
    assert "followed into opaque" in outcome.notes


def test_pii_follows_values_but_not_counts(project):
    outcome = project.cli("lineage")
    assert flagged(outcome) == {"customers.email", "stg.handle", "mart.who"}
    exposed = {
        key.split(".")[-1]: [flag["origin_column"] for flag in flags]
        for key, flags in outcome.data["pii"]["exposures"].items()
    }
    assert exposed == {"named": ["email"], "counts": [], "whole": ["email"]}


def test_a_waiver_stops_a_flag(project):
    waiver = {"rule": "pii", "node": "stg", "column": "handle", "reason": "Hashed."}
    assert flagged(project.cli("lineage", settings={"waivers": [waiver]})) == {"customers.email"}


def test_one_column_is_followed_either_way(project):
    up, down = (
        project.cli("lineage", "--column", "stg.HANDLE", "--direction", way)
        for way in ("upstream", "downstream")
    )
    assert edges(up, "value") == {"customers.email>stg.handle"}
    assert "mart.who>named.who" in edges(down, "value")
    assert not edges(up, "value") & edges(down, "value")


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("mart", "model.column"),
        ("marts.who", "`mart`"),
        ("mart.whom", "`who`"),
        ("opaque.x", "unknown"),
    ],
)
def test_a_wrong_column_says_what_to_do(project, column, message):
    outcome = project.cli("lineage", "--column", column)
    assert outcome.code == 2 and message in outcome.out + outcome.err


def test_text_is_the_chosen_language(project):
    text = project.cli("lineage", "--select", "mart", "--query", format="text").out
    assert text.startswith("Table ") and "owner: 'Bo'" in text and "query: " in text
    assert '"tags"' not in text
    assert project.cli("lineage", "--language", "mermaid", format="text").out.startswith(
        "flowchart"
    )


@pytest.mark.node
def test_real_parsers_accept_a_mapped_project(project):
    expected = project.cli("lineage").data["edges"]
    assert project.operation("lineage").data["edges"] == expected
    assert project.cli("map").code == 0
    project.dbt("compile")
    choices = (["--query"], ["--column", "stg.handle"])
    assert "\nRef: " in project.cli("lineage").data["dbml"]
    assert_dbml(*(project.cli("lineage", *words, format="text").out for words in choices))
    mermaid = ["lineage", "--language", "mermaid"]
    assert_mermaid(*(project.cli(*mermaid, *words, format="text").out for words in choices))
    project.write({".dex/dev/map.json": None})


@pytest.mark.node
def test_real_parsers_accept_odd_text():
    odd = ['a"b', "it's", "'''", "end\\", "a\nb'", "a\\\nb", "\r\t\0", "end", "Note", "1st", "a.b"]
    odd += ["`x`", "<b>", "%% //", "/*", "}]", "名前", "😀", " ", "\u2028"]
    columns = {text: GraphColumn(text, text, "email") for text in odd}
    tables = {text: GraphTable(text, text, text, text, text, text, text, columns) for text in odd}
    tables["bare"] = GraphTable("s", "bare", "bare", "source")
    links, refs = [], []
    for text, other in pairwise(odd):
        refs.append(Ref(text, (text, other), other, (text, other)))
        links += [
            Arrow(text, None, other, None, "table"),
            Arrow(text, text, other, other, "value"),
            Arrow("bare", None, other, other, "value"),
            Arrow(text, text, other, None, "rows"),
            Arrow(text, other, other, None, "unpack"),
        ]
    graph = LineageGraph(tables, links, refs)
    assert_dbml(dbml(graph))
    assert_mermaid(table_flowchart(graph), column_flowchart(graph))


@pytest.fixture(scope="module")
def pivots(tmp_path_factory):
    files = {
        "seeds/pay.csv": "id,yr,salary\n1,2020,5\n1,2021,6\n",
        "models/wide.sql": "\ufeff{{ config(materialized='table') }}"
        " pivot {{ ref('pay') }} on yr using sum(salary) group by id",
    }
    project = Project(tmp_path_factory.mktemp("pivots"), files=files, package=False).build()
    project.before_catalog = project.cli("lineage")
    project.dbt("docs", "generate")
    return project


def test_a_pivot_is_followed_as_far_as_its_columns_are_known(pivots):
    def values(outcome):
        edges = [edge for edge in outcome.data["edges"] if edge["kind"] == "value"]
        return {(edge["source_column"], edge["target_column"]) for edge in edges}

    assert {("id", "id"), ("salary", None)} <= values(pivots.before_catalog)
    assert "dbt docs generate" in pivots.before_catalog.notes
    outcome = pivots.cli("lineage")
    assert {("id", "id"), ("salary", "?2"), ("salary", "?3")} <= values(outcome)
    assert {flag["column"] for flag in outcome.data["pii"]["columns"]} == {"salary", "?2", "?3"}


@pytest.mark.node
def test_real_parsers_accept_a_pivot(pivots):
    results = [pivots.before_catalog.data, pivots.cli("lineage").data]
    assert_dbml(*(data["dbml"] for data in results))
    assert_mermaid(*(data["mermaid"] for data in results))
