"""What is proven, from which tests, and what only looks as if it could be."""

import pytest
import sqlglot
from invented_project import InventedProject
from sqlglot import exp

from dbt_dex.semantics.facts import Facts, assumes, because
from dbt_dex.semantics.null_filters import drops_unmatched, rejected_nulls
from dbt_dex.semantics.reasoner import Reasoner
from dbt_dex.sql.spelling import plain_joins

UNIQUE_A, FILLED_A, UNIQUE_B = "test.p.unique_a_id", "test.p.not_null_a_id", "test.p.unique_b_id"
JOIN = "from main.a left join main.b on b.id = a.k"


def project_with(sql, **config):
    """`a.id` is a key. `b.id` and `b.s` are unique, but may be null. Each `c.k` is an `a.id`."""
    project = InventedProject().model("m", sql, **config)
    for table, column in [("a", "id"), ("b", "id"), ("b", "s")]:
        project.test("unique", table, column)
    for table, column in [("a", "id"), ("c", "k")]:
        project.test("not_null", table, column)
    project.test("relationships", "c", "k", to="ref('a')", field="id")
    return project.read()


@pytest.mark.parametrize(
    ("sql", "assumed"),
    [
        ("select id from main.a group by 1", []),
        ("select distinct k as id from main.a", []),
        ("select k as id from main.a limit 1", []),
        ("select k as id from main.a qualify row_number() over (partition by k) = 1", []),
        ("select id from main.a", [FILLED_A, UNIQUE_A]),
        ("select cast(id as text) as id from main.a", [FILLED_A, UNIQUE_A]),
        ("select id from main.b where id > 0", [UNIQUE_B]),
        (f"select a.id {JOIN}", [FILLED_A, UNIQUE_A, UNIQUE_B]),
        ("select id from main.b", None),
        ("select cast(id as boolean) as id from main.a", None),
        ("select id from main.a group by rollup (id)", None),
        ("select id, unnest([1, 2]) as n from main.a", None),
        ("select id, my_rows(x) as n from main.a", None),
        ("select k as id from main.a limit 1%", None),
        ("select a.id from main.a join main.b on b.s = a.k", None),
        ("select a.id from main.a join main.b on b.s = a.s collate nocase", None),
        ("select a.id from main.a join main.b on b.id = floor(random() * 3)", None),
        ("select a.id from main.a positional join main.b", None),
        ("select row_number() over w as id from main.a window w as (partition by k)", None),
        ("select d.x as id from main.a, (select x from main.b where b.k = a.k limit 1) d", None),
        ("select k as id from main.a union all select id from main.a intersect select 1", None),
    ],
)
def test_what_makes_id_a_key(sql, assumed):
    evidence = project_with(sql).proven("m").why_key(["id"])
    assert (None if evidence is None else assumes(evidence)) == assumed


@pytest.mark.parametrize(
    ("sql", "assumed"),
    [
        ("select id + 1 as n from main.a", [FILLED_A]),
        ("select coalesce(id, 0) as n from main.a", []),
        ("select max(x) as n from main.a where x in (1, 2) group by k", []),
        ("select max(id) as n from main.a", None),
        ("select max(id) as n, 1 as one from main.a group by all", None),
        ("select coalesce(x, 0) as n from main.a group by rollup (coalesce(x, 0))", None),
        ("select a.id as n from main.b left join main.a on a.id = b.k", None),
        ("select a.id as n from main.a positional join main.b", None),
        ("select x as n from main.a where not (x = any (select k from main.b))", None),
        ("select current_date + interval (x) day as n from main.a", None),
    ],
)
def test_what_keeps_n_from_being_null(sql, assumed):
    evidence = project_with(sql).proven("m").not_null.get("n")
    assert (None if evidence is None else assumes(evidence)) == assumed


@pytest.mark.parametrize(
    "config",
    [
        *({"where": "x > 0"}, {"severity": "warn"}, {"error_if": ">5"}, {"warn_if": ">5"}),
        *({"fail_calc": "0"}, {"limit": 0}),
    ],
)
def test_a_test_with_a_loophole_guarantees_nothing(config):
    project = InventedProject()
    strict = project.test("not_null", "a", "id")
    project.test("not_null", "a", "k", config)
    project.test("unique_combination_of_columns", "a", ["k", "x"], config)
    project.test("accepted_values", "a", "s", config, values=["open"])
    project.test("relationships", "a", "k", config, to="ref('b')", field="id")
    facts = project.read().proven("a")
    assert {name: assumes(why) for name, why in facts.not_null.items()} == {"id": [strict]}
    assert not (facts.rules or facts.values or facts.foreign_keys)


def test_each_guarantee_names_its_test():
    project = InventedProject()
    listed = project.test("accepted_values", "a", "s", values=["open", "paid"])
    project.test("accepted_values", "a", "x", values=[1, None], quote=False)
    linked = project.test("relationships", "a", "k", to="ref('b')", field="id")
    facts = project.read().knowledge.guaranteed(project.node("a"))
    assert facts.values == {"s": (["open", "paid"], because("test", listed))}
    assert facts.foreign_keys == ((["k"], "main.b", ["id"], because("test", linked)),)


@pytest.mark.parametrize(
    ("macro", "package", "holds"),
    [
        *[("test_not_null", "dbt", True), ("test_other", "p", True), ("test_not_null", "p", False)],
        *[("duckdb__test_not_null", "shim", False), ("get_where_subquery", "p", False)],
    ],
)
def test_an_overridden_test_guarantees_nothing(macro, package, holds):
    project = InventedProject()
    project.test("not_null", "a", "id")
    project.manifest["macros"][macro] = {"name": macro, "package_name": package}
    assert bool(project.read().proven("a").not_null) == holds


@pytest.mark.parametrize(
    ("adapter", "config", "holds"),
    [
        ("duckdb", {"contract": {"enforced": True}}, True),
        ("duckdb", {}, False),
        ("duckdb", {"contract": {"enforced": True}, "materialized": "view"}, False),
        ("snowflake", {"contract": {"enforced": True}}, False),
    ],
)
def test_a_constraint_counts_where_it_is_enforced(adapter, config, holds):
    key = [{"type": "primary_key", "columns": ["id"]}]
    project = InventedProject(adapter).model("m", "select * from main.a", constraints=key, **config)
    assert project.read().proven("m").is_key(["id"]) == holds


@pytest.mark.parametrize("config", [{"materialized": "incremental"}, {"post-hook": ["update"]}])
def test_a_table_may_hold_more_than_its_select_gives(config):
    project = project_with("select distinct id from main.a", unique_key="id", **config)
    assert not (project.proven("m").keys or project.proven("m").not_null)
    assert project.knowledge.declared(project.node("m")).keys == [["id"]]


def test_a_collation_passes_to_the_models_below():
    project = InventedProject().model("m", "select id, k, x, s collate nocase as s from main.a")
    project.model("n", "select b.id from main.b join main.m on m.s = 'a' where b.id = 1")
    assert project.read().proven("n").rules == ()


@pytest.mark.parametrize("kind", ["declaration", "count", "guess"])
def test_weak_evidence_is_carried_along_and_enters_no_proof(kind):
    query = plain_joins("select id as n from main.a", "duckdb", lambda _: ["id"])
    weak = Facts.of_keys([["id"]], because(kind, "a"))
    assert because(kind, "a") <= Reasoner(lambda _: weak).facts(query).why_key(["n"])
    assert Reasoner(lambda _: weak, for_proof=True).facts(query).keys == []


DROPPING = [
    *["b.x in (3, 4)", "b.x not in (3, 4)", "b.x between 1 and 2", "a.x between b.x and 9", "b.x"],
    *["lower(b.s) ilike 'a%'", "b.x = 3 or b.k = 4", "not (b.x = 3 or a.x = 1)", "b.x + 1 > a.x"],
    *["coalesce(b.x, 0) > 0", "coalesce(b.s, 'none') = 'paid'", "(b.x > 1) is true", "b.x % 2 = 0"],
    *["case when b.x > 1 then true else false end", "b.x in (select k from main.c)"],
    *["exists (select 1 from main.c where c.k = b.x)", "b.x is not distinct from 1"],
]
KEEPING = [
    *["b.x is null", "b.x = 3 or a.x = 1", "coalesce(b.x, 1) > 0", "coalesce(b.x, a.x) = 1"],
    *["b.x not in (select k from main.c)", "b.x > all (select k from main.c)", "a.x in (b.x, 1)"],
    *["(b.x > 1) is not true", "b.x is distinct from 1", "not (b.x = 3 and a.x = 1)"],
    *["a.x not between b.x and 9", "concat(b.s, 'a') = 'a'", "coalesce(b.s, 'A') = 'a'"],
    *["exists (select count(*) from main.c where c.k = b.x)", "a.x = 1"],
    "exists (select 1 from main.c as b where b.x = 1)",
]


@pytest.mark.parametrize("condition", DROPPING + KEEPING)
def test_which_conditions_drop_unmatched_rows(condition):
    join = sqlglot.parse_one(f"select 1 {JOIN} where {condition}", "duckdb").find(exp.Join)
    assert drops_unmatched(join) == (condition in DROPPING)


def test_only_a_column_that_every_branch_needs_is_not_null():
    condition = sqlglot.parse_one("(a.x > 1 and a.k = 2) or a.x + a.id = 0")
    assert rejected_nulls(condition) == {("a", "x")}


LEFT_JOINED = f"with w as (select a.id, b.x {JOIN})"


@pytest.mark.parametrize(
    ("operator", "sql", "assumed"),
    [
        ("distinct_dropped", "select distinct id from main.a", [FILLED_A, UNIQUE_A]),
        ("distinct_dropped", "select distinct id from (select id from main.b)", None),
        ("distinct_dropped", "select distinct b.x, b.s from main.b full join main.a on false", None),
        ("coalesce_dropped", "select coalesce(id, 0) from main.a", [FILLED_A]),
        ("coalesce_dropped", "select coalesce(id, 0.5) // 2 from main.a", None),
        ("count_distinct_dropped", "select count(distinct 1), id from main.a group by k, id", [FILLED_A, UNIQUE_A]),
        ("count_distinct_dropped", "select max(id), count(distinct 1) from main.a", None),
        ("boundary", "select case when x > k then x else k end from main.a", []),
        ("boundary", "select case when x between 1 and 2 then x end from main.a", None),
        ("boundary", "select id from (select id, x > 1 as big from main.a)", []),
        ("boundary", "select id from (select id, unnest([1, 2][1:(x > 1)::int]) as n from main.a)", None),
        ("join_type", f"{LEFT_JOINED} select id from w where x in (3, 4)", []),
        ("join_type", f"{LEFT_JOINED} select w.id from w join main.c on c.x = w.x", []),
        ("join_type", f"{LEFT_JOINED} select id from w where x = 3 union all select id from w", None),
        ("join_type", f"select * from (select b.x, count(*) over () as n {JOIN}) where x = 3", None),
        ("join_type", "select 1 from main.a left join (select k as j from main.b) d on d.j = a.k where j = 3", []),
        ("join_type", "select 1 from main.a left join (select x, k from main.b) d on d.k = a.k", None),
        ("join_type", "select 1 from main.c join main.a on a.id = c.k", ["test.p.not_null_c_k", "test.p.relationships_c_k"]),
        ("join_type", "select 1 from main.c join main.a on a.id = c.x", None),
    ],
)  # fmt: skip
def test_which_mutants_are_equivalent(operator, sql, assumed):
    proofs = [proof for name, _, proof in project_with(sql).equivalents("m") if name == operator]
    assert [assumes(each.evidence) for each in proofs] == ([] if assumed is None else [assumed])
