"""What each operator plants. DuckDB is the oracle: a mutant must run and change the result."""

import re
from collections import Counter
from itertools import product
from types import SimpleNamespace

import duckdb
import pytest
from jinja2 import Template
from sqlglot import exp

from dbt_dex.core.errors import QueryError
from dbt_dex.mutation import naming
from dbt_dex.mutation.behaviours import behaviour_of
from dbt_dex.mutation.operators import OPERATORS
from dbt_dex.mutation.reads import Reads
from dbt_dex.mutation.source_sites import SourceSites
from dbt_dex.mutation.variant import Variant
from dbt_dex.mutation.wording import Sentence
from dbt_dex.project.positions import SourceLines
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.sql.guard import require_scratch
from dbt_dex.witness.switching import can_switch, switched

ROWS = "create table t as from (values (1, 1, 5), (2, 1, 5), (3, 1, null), (4, 2, 7), (5, 2, 9)) v(a, g, x)"
CASES = {
    "boundary": "select a from t where a > 2 or g between 0 and 1 and a < 2",
    "predicate_removed": "select g from t where a > 1 group by g having count(x) > 1",
    "predicate_negated": "select a from t qualify row_number() over (order by a) = 1",
    "and_or_swapped": "select a > 1 and g = 1, a = 1 or g = 2 from t",
    "join_type": "select t.a from t join t u on t.a = u.g",
    "join_condition_dropped": "select 1 from t join (select g, x + a % 2 as x from t union all select 9, 5) u using (g, x)",
    "case_branch_missing": "select case g when 1 then 'a' end, case when a = 1 then 1 when a = 2 then 2 end from t",
    "ratio_inverted": "select a / nullif(g, 0) from t",
    "arithmetic": "select 60 / (a * 3) + g - 1 from t",
    "coalesce_dropped": "select coalesce(x, 0) from t",
    "window_shifted": "select lag(a) over (order by a), sum(a) over (order by a rows between 1 preceding"
    " and current row), sum(a) over (order by a rows unbounded preceding) from t",
    "window_partition": "select count(*) over (partition by g) from t",
    "window_order": "select a, rank() over (order by a) from t",
    "aggregate_swapped": "select sum(a), min(a), max(a), avg(a) from t",
    "count_distinct_dropped": "select count(distinct g) from t",
    "distinct_dropped": "select distinct g from t",
    "union_swapped": "select g from t union all select a from t",
    "wrong_column": "select sum(a), sum(x) from t",
    "wrong_constant": "select a * 100, a > 1, a in (2, 3), a >= 3, x = 9 from t",
    "date_unit": "select date_trunc('day', date '2024-01-02' + a), date '2024-01-02' + a * interval 1 hour from t",
    "order_reversed": "select string_agg(a, ',' order by a) from (select a from t order by a limit 2)",
}
TYPES = dict.fromkeys("agx", "integer")


def planted(sql, operator):
    variant = Variant(sql, "duckdb", types=TYPES)
    return [variant.mutated(d) for d in variant.defects.values() if d.operator.name == operator]


@pytest.mark.parametrize("operator", [each.name for each in OPERATORS])
def test_each_mutant_runs_and_changes_the_result(operator):
    engine = duckdb.connect()
    engine.execute(ROWS)
    original, *mutants = (
        sorted(map(repr, engine.sql(sql).fetchall()))
        for sql in [CASES[operator], *planted(CASES[operator], operator)]
    )
    assert mutants and original not in mutants


@pytest.mark.parametrize(
    ("operator", "sql"),
    [
        ("predicate_removed", "select a from t where 1 = 1"),
        ("coalesce_dropped", "select coalesce(count(*), 0) from t"),
        ("arithmetic", "select a + 0, a / 1 from t"),
        ("distinct_dropped", "select distinct g, count(*) from t group by g"),
        ("distinct_dropped", "select a from t where a in (select distinct g from t)"),
        ("union_swapped", "select 0 as n union all select 1"),
        ("join_type", "select 1 from t left join u on t.a = u.a where u.x > 0"),
        ("case_branch_missing", "select case when a = 1 then 0 else 0 end from t"),
        ("boundary", "with unused as (select a > 1 from t) select 1"),
        ("boundary", "with __dbt__cte__p as (select a > 1 from t) select * from __dbt__cte__p"),
    ],
)
def test_no_mutant_where_it_could_change_nothing(operator, sql):
    assert planted(sql, operator) == []


@pytest.mark.parametrize("operator", [each.name for each in OPERATORS])
def test_a_defect_keeps_its_place_when_overrides_add_logic(operator):
    sql, more = CASES[operator], f"select * from ({CASES[operator]}) where coalesce(g, 0) > 1"
    model = Variant(f"select * from ({sql})", "duckdb", types=TYPES)
    unit = Variant(f"with __dbt__cte__p as ({sql}) {more}", "duckdb")
    for defect in model.defects.values():
        found = unit.mutated(unit.counterpart(defect, model))
        assert found == unit.sql.replace(model.sql, model.mutated(defect))


def rows(sql):
    engine = duckdb.connect()
    engine.execute(ROWS)
    return Counter(engine.sql(sql).fetchall())


@pytest.mark.parametrize("operator", CASES)
def test_a_diff_gives_the_mutants_rows_and_so_does_the_switch(operator):
    sql = CASES[operator]
    variant = Variant(sql, "duckdb", sql, types=TYPES)
    sites = SourceSites(variant).sites()
    assert any(site.diff for site in sites if site.defect.operator.name == operator)
    together = {n: site.defect for n, site in enumerate(sites, 1) if can_switch(site.defect.edits)}
    for number, site in enumerate(sites, 1):
        mutant = variant.mutated(site.defect)
        if site.defect.operator.name != operator:
            continue
        if site.diff:
            assert site.diff.startswith(f"-{sql}\n+")
            assert rows(site.diff.partition("\n+")[2]) == rows(mutant)
        if number in together:
            alone = {number: site.defect.edits}
            assert rows(switched(variant, alone, exp.Literal.number(number))) == rows(mutant)


@pytest.mark.parametrize("operator", CASES)
def test_each_defect_has_a_sentence_and_a_name(operator):
    node = SimpleNamespace(name="t")
    sql = re.sub(
        r"(from|join) t\b( u\b)?",
        lambda m: f"{m[1]} dex.dex_input_0{m[2] or ' t'}",
        CASES[operator],
    )
    bound = BoundModel(node, sql, {"dex_input_0": [node]}, {"dex_input_0": [*"agx"]}, "duckdb")
    reads, defects = Reads(bound), Variant(sql, "duckdb", types=TYPES).defects.values()
    assert defects
    for defect, columns in product(defects, [[], bound.query.named_selects]):
        kind = behaviour_of(defect).kind
        sentence = Sentence(reads, kind, [defect], columns, [dict.fromkeys(columns)], "agx", False)
        name = naming.test_name("m", str(sentence))
        assert name.isidentifier() and 10 < len(name) <= naming.LONGEST_NAME
        assert "dex_" not in str(sentence)


def test_a_missing_filter_is_no_clause_at_all():
    sql = "select a from t qualify row_number() over (partition by g order by a) = 1"
    assert planted(sql, "predicate_removed") == ["SELECT a FROM t"]


def test_a_line_of_jinja_is_one_item_however_often_it_expands():
    source = """select
{% for name in ['a', 'g', 'x'] %}
  coalesce({{ name }}, 0) as {{ name }}_filled,
{% endfor %}
  coalesce(x, 1) + coalesce(x, 2) as by_hand
from t"""
    variant = Variant(Template(source).render(), "duckdb", source)
    sites = [
        s for s in SourceSites(variant).sites() if s.defect.operator.name == "coalesce_dropped"
    ]
    assert [(site.line, len(site.defect.copies)) for site in sites] == [(3, 2), (5, 0), (5, 0)]
    assert variant.mutated(sites[0].defect).count("COALESCE") == 2
    assert sites[2].diff.endswith("\n+  coalesce(x, 1) + x as by_hand")


def test_ids_survive_unrelated_edits_and_lines_point_into_the_file():
    source = "\n{{ config(x=1) }}\nselect a\nfrom {{ ref('t') }}\nwhere g = 1\n  and a > 2"
    before = Variant('select a\nfrom "d"."s"."t"\nwhere g = 1\n  and a > 2', "duckdb")
    after = Variant(
        "select a, x * 2, coalesce(x, 0) from d.other.t where g = 1 and a > 2", "duckdb"
    )
    assert {d.id("m") for d in before.defects.values()} < {
        d.id("m") for d in after.defects.values()
    }
    lines = SourceLines(source, before.original)
    assert {lines.of(d.place) for d in before.defects.values() if "a > 2" in d.description} == {6}


@pytest.mark.parametrize(
    "sql",
    [
        "drop table main.orders",
        "drop schema main cascade",
        "drop table dex_scratch_1.a, main.orders",
        "create table orders as select 1",
        "delete from dex_scratch_1.a",
        "create table dex_scratch_1.a as select 1; drop table main.orders",
        "create table dex_scratch_1.a as with d as (delete from t returning *) select * from d",
    ],
)
def test_the_scratch_gate_refuses(sql):
    with pytest.raises(QueryError):
        require_scratch(sql, "dex_scratch_1", "postgres")
